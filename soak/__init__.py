"""The soak: faults on a real lab under checked workloads. See docs/development.md."""
