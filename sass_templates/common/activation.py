"""What activation.cuh needs to tell the activations apart."""

from generator.expand import CONSTANTS

# For a kernel's context.
ACTIVATION_CODES = {
    f"ACTIVATION_{name.upper()}": CONSTANTS[name] for name in ("relu", "gelu", "silu", "gelu_exact")
}
