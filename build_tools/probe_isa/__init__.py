"""Derives the assembler's instruction tables by flipping bits through nvdisasm."""
