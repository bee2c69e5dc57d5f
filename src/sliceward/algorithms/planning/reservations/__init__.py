"""Planning for reservations: a forecast of the demand for each future instant, and the value of capacity in it."""
