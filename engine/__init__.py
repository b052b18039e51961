"""The dialect-free model, the state that kernels work on, and plans. No I/O and no clock."""
