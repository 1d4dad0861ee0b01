"""Runs a target's packs, and records the evidence. From the outside in:

- `tester` decides which runs a target gets, and keeps their evidence in the `ledger`.
- A `Check` is what is run: one of the config's tests, or the `loading` of one library.
- An `Attempt` takes one check to the best place that this machine has, and gives its evidence.
- A `Runner` starts a command in that place: a bare `room`, the host, an emulator or a container.
- A `Trial` is one test on one runner. If it fails, `blame` finds out whose fault that is.
- A `Sitting` is one run within a trial, on a fresh tree. A GPU test has up to three.
"""
