"""All that goes below Numba's arrays: addresses, CPython's objects, LLVM and the compiler's cache.

Nothing here checks bounds or types. Each module states what its callers must keep to.
"""
