"""Linear Gaussian models by dense algebra, as an oracle for the state-space methods."""

import numpy as np


class Dense:
    def __init__(self):
        self.index, self.mean, self.loads = {}, np.empty(0), np.empty((0, 0))

    def add(self, name, offset, parents, sd):
        """`parents` are (name, slope) pairs."""
        slopes = np.zeros(len(self.index))
        for parent, slope in parents:
            slopes[self.index[parent]] += slope
        self.index[name] = len(self.index)
        self.mean = np.append(self.mean, offset + slopes @ self.mean)
        self.loads = np.block([[self.loads, np.zeros((len(slopes), 1))], [slopes @ self.loads, sd]])

    def given(self, evidence, names=()):
        """The mean and the covariance of these variables, and the log density of the evidence."""
        seen, asked = [self.index[name] for name in evidence], [self.index[name] for name in names]
        covariance, gaps = self.loads @ self.loads.T, np.array(list(evidence.values())) - self.mean[seen]
        of_seen, cross = covariance[np.ix_(seen, seen)], covariance[np.ix_(seen, asked)]
        gain = np.linalg.solve(of_seen, cross).T
        log_density = -(gaps @ np.linalg.solve(of_seen, gaps) + np.linalg.slogdet(2 * np.pi * of_seen)[1]) / 2
        return self.mean[asked] + gain @ gaps, covariance[np.ix_(asked, asked)] - gain @ cross, log_density

    def summary(self, evidence, name):
        mean, covariance, _ = self.given(evidence, [name])
        return {"mean": mean[0], "sd": max(covariance[0, 0], 0) ** 0.5}


def observing(evidence, keyword="observe"):
    return "".join(f"\n{keyword} {name} = {value}" for name, value in evidence.items())
