"""`LinearSvm`: a one-versus-rest SVM whose rows are sharded over the workers.

For each class, with y_i = 1 if row i has the class and -1 otherwise, it minimizes

    |w|^2 / 2 + C sum_i max(0, 1 - y_i w.x_i)^2

Dual coordinate descent is the faster solver, but it is sequential in the rows. Several workers, or
a GPU, reach the same weights by Newton steps.
"""

from collections.abc import Iterator

import torch
from scipy.sparse import csr_array
from torch import Tensor

from dist_textgraph.distributed.communicator import Communicator
from dist_textgraph.kernels.cpu.sparse_product import PANEL_WIDTH
from dist_textgraph.kernels.cpu.svm_dual import solve_svm_dual
from dist_textgraph.kernels.selection import get_backend
from dist_textgraph.models.linear.newton import TruncatedNewtonSolver, compute_slack
from dist_textgraph.ops.sparse import SparseMatrix
from dist_textgraph.training.checkpoint.io import CheckpointIO
from dist_textgraph.training.controller import TrainingController
from dist_textgraph.training.labels import Split
from dist_textgraph.training.objective import Objective

MAX_STEP_COUNT = 200
MAX_COORDINATE_DESCENT_COST = 10  # the number of sweeps grows with the cost


def is_coordinate_descent_suitable(world_size: int, cost: float) -> bool:
    return world_size == 1 and cost <= MAX_COORDINATE_DESCENT_COST


class LinearSvm:
    """`vectors` is (local documents, features), and its last column is a bias feature of 1."""

    def __init__(
        self,
        vectors: csr_array,
        class_count: int,
        cost: float,
        objective: Objective,
        controller: TrainingController,
        communicator: Communicator,
    ) -> None:
        self.vectors, self.class_count, self.cost = vectors, class_count, cost
        self._objective, self._controller, self._communicator = objective, controller, communicator
        self.weight = torch.zeros(vectors.shape[1], class_count, device=communicator.device)
        self.weight[-1] = -1  # the bias: most rows are negative for any one class
        self._initial_gradient_norm = torch.zeros_like(self.weight[0])
        self.is_solved = False

    def compute_margins(self, rows: Tensor | None = None) -> Tensor:
        """Return the (rows, classes) margins of `rows`, by default of all local documents."""
        return self._select_rows(rows).multiply(self.weight)

    def set_training_rows(self, *splits: Split) -> None:
        self._features = self._select_rows(torch.cat([split.rows for split in splits]))
        self._targets = torch.cat([split.targets for split in splits])
        self._global_row_count = sum(split.global_row_count for split in splits)
        self.is_solved = False

    def fit(self, *splits: Split, max_step_count: int = MAX_STEP_COUNT) -> None:
        """Solve for the rows of `splits`. Newton steps start from the current weights."""
        self.set_training_rows(*splits)
        for step in range(1, max_step_count + 1):
            self._report_step(step)
            self.run_step()
            if self.is_solved:
                break

    def run_step(self) -> None:
        """Run coordinate descent to convergence, or take one Newton step."""
        communicator = self._communicator
        if (
            is_coordinate_descent_suitable(communicator.world_size, self.cost)
            and get_backend(communicator.device).supports_coordinate_descent
        ):
            matrix, targets = self._features.matrix, self._targets.numpy()
            weight = solve_svm_dual(matrix, targets, self.class_count, self.cost, self._report_step)
            self.weight, self.is_solved = torch.from_numpy(weight), True
            return
        self.is_solved = True
        for panel, signs in self._iter_class_panels():
            solver = TruncatedNewtonSolver(communicator, self._features, signs, self.cost)
            if solver.update_weight(self.weight[:, panel], self._initial_gradient_norm[panel]):
                self.is_solved = False

    def compute_loss(self) -> float:
        """Return the squared hinge loss, summed over classes and averaged over training rows."""
        loss = self.weight.new_zeros(())
        for panel, signs in self._iter_class_panels():
            margins = self._features.multiply(self.weight[:, panel])
            loss += compute_slack(signs, margins).square().sum()
        return self._communicator.all_reduce(loss).item() / self._global_row_count

    def save_or_load_state(self, checkpoint: CheckpointIO) -> None:
        tensors = {"weight": self.weight, "first_norm": self._initial_gradient_norm}
        checkpoint.register_replicated_tensors("linear", tensors)
        self.is_solved = checkpoint.register_value("solved", self.is_solved)

    def _iter_class_panels(self) -> Iterator[tuple[slice, Tensor]]:
        """Yield cache-sized slices of the classes, each with its (rows, classes) signs."""
        indicators = self._objective.compute_indicators(self._targets, self.class_count)
        for start in range(0, self.class_count, PANEL_WIDTH):
            panel = slice(start, start + PANEL_WIDTH)
            yield panel, torch.where(indicators[:, panel], 1.0, -1.0)

    def _report_step(self, step: int) -> None:
        self._controller.report_status(f"a linear model, step {step}")
        self._controller.raise_if_stopping()

    def _select_rows(self, rows: Tensor | None) -> SparseMatrix:
        matrix = self.vectors if rows is None else self.vectors[rows.cpu().numpy()]
        return SparseMatrix(matrix, self._communicator.device)
