"""The cheapest placement of a request at given prices: the pricing problem of the fluid and hindsight bounds."""
