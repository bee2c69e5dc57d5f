"""What each call does, without HTTP: functions of a ServiceContext, which run inside a transaction.

An InputError or a ProblemError does not roll the transaction back, so a use case raises it with nothing changed.
"""
