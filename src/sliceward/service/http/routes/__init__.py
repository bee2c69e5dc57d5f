"""The routes. Their names are the OpenAPI document's operation ids, and their docstrings its descriptions.

They parse and serialize bodies themselves, because FastAPI's way of doing so costs more than a decision.
"""
