//! A throwaway control plane on loopback, shared by the command, the tests and the benchmarks.
