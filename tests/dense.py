"""A small pool solved by dense elimination in 100 digits, which no overload can upset."""

from decimal import Decimal, localcontext
from itertools import product

import numpy as np


class DenseSolver:
    """A policy is a function from the numbers running and the arriving class to whether it is accepted."""

    def __init__(self, document):
        self.classes, capacity = list(document["slices"].values()), document["pool"]
        max_counts = [c.get("max_active", capacity["cpu"]) if c["arrival_rate"] else 0 for c in self.classes]
        self.states = [
            state
            for state in product(*(range(count + 1) for count in max_counts))
            if all(np.dot(state, [c["demand"][r] for c in self.classes]) <= capacity[r] for r in capacity)
        ]
        self.row = {state: row for row, state in enumerate(self.states)}
        self.profits = [Decimal(c["fee"] + c["price"] * c["duration"]) for c in self.classes]

    def find_neighbour(self, state, index, step):
        return self.row.get((*state[:index], state[index] + step, *state[index + 1 :]))

    def solve_poisson_equation(self, accepts):
        """Solve gain - generator x values = reward, for profit and then for each number running.

        The empty state's value is 0, so the gains take its row.
        """
        size = len(self.states)
        system = np.full((size, size + 1 + len(self.classes)), Decimal(0))
        with localcontext(prec=100):
            for state, row in self.row.items():
                system[row, size + 1 :] = state
                for index, slices in enumerate(self.classes):
                    up, down = self.find_neighbour(state, index, 1), self.find_neighbour(state, index, -1)
                    if up is not None and (slices["always_admit"] or accepts(state, index)):
                        system[row, up] = -Decimal(slices["arrival_rate"])
                        system[row, size] += Decimal(slices["arrival_rate"]) * self.profits[index]
                    if down is not None:
                        system[row, down] = -state[index] / Decimal(slices["duration"])
                system[row, row] = -system[row, :size].sum()
            system[:, 0] = Decimal(1)
            for row in range(size):
                pivot = row + abs(system[row:, row]).argmax()
                system[[row, pivot]] = system[[pivot, row]]
                unit = system[row] / system[row, row]
                system -= np.outer(system[:, row], unit)
                system[row] = unit
        return system[:, size:]

    def evaluate_policy(self, accepts):
        """The profit rate, and the mean number running by class."""
        profit_rate, *running = map(float, self.solve_poisson_equation(accepts)[0])
        return profit_rate, running

    def compute_optimum(self):
        """Howard's policy iteration."""
        declined = set()
        while True:
            gain, *values = self.solve_poisson_equation(
                lambda *choice, declined=declined: choice not in declined
            )[:, 0]
            values, before = [0, *values], declined
            declined = {
                (state, index)
                for (state, row), (index, profit) in product(self.row.items(), enumerate(self.profits))
                if (up := self.find_neighbour(state, index, 1)) and values[row] - values[up] - profit > 1e-20
            }
            if declined == before:
                return float(gain)
