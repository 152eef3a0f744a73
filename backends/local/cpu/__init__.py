"""Int8 kernels for x86 processors, compiled on first use."""
