"""The release gate: does a run differ from its baseline by more than noise? Nothing here does I/O.

docs/reference/release-gate.md explains the method, and benchmarks/gate_simulation.py measures it.
"""
