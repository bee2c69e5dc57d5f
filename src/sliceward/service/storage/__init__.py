"""The ledger: the repository interface, and its implementation in SQLite. All SQL is in this package."""
