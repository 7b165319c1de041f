"""What kernels may assume of the processor."""

import numba
from numba.core.codegen import get_host_cpu_features

# A cache that several machines share is compiled for the features that Numba is told of, not the host's.
FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
HAS_AVX512 = "+avx512f" in FEATURES
