"""What the runtime knows about the GPU when it plans any operation. See docs/catalog.md."""

from .expression import Expr

sm_count, compute_capability = map(Expr, ("sm_count", "compute_capability"))
max_shared_bytes, l2_bytes = map(Expr, ("max_shared_bytes", "l2_bytes"))
resident_clusters = Expr("resident_clusters")
