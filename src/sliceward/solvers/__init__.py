"""The optimal profit: exact for a small pool, and an upper bound for any other scenario."""
