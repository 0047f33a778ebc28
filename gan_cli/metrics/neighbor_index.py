"""An approximate nearest-neighbor index whose search time does not depend on its size."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

# One query is compared with at most this many vectors. A smaller index is searched exactly.
MAX_SEARCHED_VECTORS = 10_000
TARGET_CELL_SIZE = 128
MAX_CELL_COUNT = 2048
ASSIGNMENT_BATCH_SIZE = 2048


def quantize_vectors(vectors: Tensor) -> Tensor:
    """Return the directions of `vectors`, [..., dim], as int8."""
    return (127 * F.normalize(vectors, p=torch.inf, dim=-1)).round().to(torch.int8)


def _dequantize_vectors(codes: Tensor) -> Tensor:
    return F.normalize(codes.float(), dim=-1)


class NeighborIndex:
    """An inverted-file index of distinct vectors, under the cosine similarity.

    Attributes:
        positions: The first position of each distinct vector among those given, in ascending order.
            The row numbers that `search` returns index this array.
    """

    def __init__(self, codes: Tensor) -> None:
        """Index `codes`, [count, dim] from `quantize_vectors`, which are in random order."""
        rows_as_bytes = codes.numpy().view(f"V{codes.shape[1]}")[:, 0]
        self.positions = np.sort(np.unique(rows_as_bytes, return_index=True)[1])
        self._codes = codes[torch.from_numpy(self.positions)]
        self._cells: tuple[Tensor, ...] = ()
        if len(self) > MAX_SEARCHED_VECTORS:
            cell_count = min(MAX_CELL_COUNT, len(self) // TARGET_CELL_SIZE)
            self._centers = _dequantize_vectors(self._codes[:cell_count])
            cell_indices = torch.cat(
                [
                    (batch.float() @ self._centers.T).argmax(1)
                    for batch in self._codes.split(ASSIGNMENT_BATCH_SIZE)
                ]
            )
            cell_sizes = cell_indices.bincount(minlength=cell_count).tolist()
            self._cells = cell_indices.argsort(stable=True).split(cell_sizes)

    def __len__(self) -> int:
        return len(self.positions)

    def search(self, query_codes: Tensor, count: int) -> Tensor:
        """Return the rows of the `count` vectors nearest to any view of a query, [queries, count].

        `query_codes` is [queries, views, dim], from `quantize_vectors`. View 0 is searched first.
        """
        queries = _dequantize_vectors(query_codes)
        if not self._cells:
            return (queries @ _dequantize_vectors(self._codes).T).amax(1).topk(count).indices
        return torch.stack([self._search_cells(views, count) for views in queries])

    def _search_cells(self, views: Tensor, count: int) -> Tensor:
        """Return the `count` rows nearest to any of `views`, [views, dim], as [count].

        Only the nearest cells are searched, up to MAX_SEARCHED_VECTORS rows.
        """
        similarities = views @ self._centers.T
        priorities = (similarities - similarities.amax(1, keepdim=True)).amax(0)
        priorities[similarities[0].argmax()] = 1  # an equal vector would be in this cell
        cells = []
        remaining_count = MAX_SEARCHED_VECTORS
        for cell_index in priorities.argsort(descending=True, stable=True).tolist():
            cells.append(self._cells[cell_index][:remaining_count])
            remaining_count -= len(cells[-1])
            if remaining_count == 0:
                break
        rows = torch.cat(cells)
        return rows[(views @ _dequantize_vectors(self._codes[rows]).T).amax(0).topk(count).indices]
