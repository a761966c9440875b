"""Audit a project's own pytest suite, in place. docs/audit-tests.md says how it works."""
