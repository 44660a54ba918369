import importlib.util
import sys

MISSING_TOOL = 3

if not all(importlib.util.find_spec(module) for module in ("tomllib", "jinja2")):
    print(f"{sys.executable} is older than Python 3.11, or has no Jinja2", file=sys.stderr)
    sys.exit(MISSING_TOOL)

from .command import main  # noqa: E402

sys.exit(main())
