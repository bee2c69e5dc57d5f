"""The compiled simulator that evaluation, training, Gymnasium and the service share."""
