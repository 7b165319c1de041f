"""What kernels may assume of the processor."""

from eout.core.jit.hooks import cpu_features

FEATURES = cpu_features()
HAS_AVX512 = "+avx512f" in FEATURES
