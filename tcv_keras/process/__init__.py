"""The process that the package runs in: its interrupts, its memory and its threads."""
