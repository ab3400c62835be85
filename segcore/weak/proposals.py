"""Candidate regions of an image: the nodes of several merge trees over superpixels, and pairs of them."""

from dataclasses import dataclass
from typing import Any

import cv2
import higra
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from skimage.segmentation import slic

from segcore.inference.arrays import Bytes, Floats, Indices

_SUPERPIXELS = 600
_PAIRED_NODES = 60
_SHARES = (0.00002, 0.85)
"""The least and the most of the image that a proposal may cover."""
_CONTOUR_OFFSETS = range(-2, 3)


@dataclass(frozen=True)
class Proposals:
    superpixels: Indices
    """[H, W]"""
    members: Floats
    """[proposals, superpixels] of 0 and 1, so that a sum over every proposal is a matrix product."""

    def mask(self, proposal: int) -> NDArray[np.bool_]:
        return np.asarray(self.members[proposal] > 0)[self.superpixels]

    def sums(self, maps: Floats) -> Floats:
        """[proposals, maps]: each of `maps` [maps, H, W] summed over each proposal."""
        return self.members @ _totals(self.superpixels, maps)

    def contour_sums(self, maps: Floats) -> Floats:
        """The same over each proposal's dilation less its erosion, by a 5x5 square.

        A pixel is on the contour if the proposal parts the superpixels in its square. Of k superpixels that
        separates k - 1 pairs, which makes the sum a quadratic form. It is exact where up to three meet.
        """
        near = _near_superpixels(self.superpixels)
        others = near.sum(axis=1) - 1
        border = np.flatnonzero(others)
        near, inside = near[border], np.ascontiguousarray(self.members.T)
        sums = [
            np.einsum(
                "sp,sp->p", (near.T * (one.ravel()[border] / others[border])) @ near @ inside, 1 - inside
            )
            for one in maps
        ]
        return np.stack(sums, axis=1)


def propose(pixels: Bytes, features: Floats) -> Proposals:
    """`features` [channels, h, w] are a network's view of the RGB `pixels`, on any coarser grid."""
    lab = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    superpixels = _superpixels(lab)
    if not superpixels.any():
        return Proposals(superpixels, np.zeros((0, 1), np.float32))
    graph = higra.make_region_adjacency_graph_from_labelisation(
        grid := higra.get_4_adjacency_graph(superpixels.shape), superpixels
    )
    superpixels = graph.vertex_map.reshape(superpixels.shape)
    areas = np.bincount(superpixels.ravel()).astype(float)
    colours = _totals(superpixels, lab.transpose(2, 0, 1)) / areas[:, None]
    steps = higra.weight_graph(grid, cv2.GaussianBlur(lab, (0, 0), 1), higra.WeightFunction.L2)
    edges = higra.rag_accumulate_on_edges(graph, higra.Accumulators.mean, steps)
    lengths = higra.rag_accumulate_on_edges(graph, higra.Accumulators.counter, steps)
    trees = [
        higra.binary_partition_tree_ward_linkage(graph, colours, areas),
        higra.binary_partition_tree_average_linkage(graph, edges, lengths),
        higra.binary_partition_tree_ward_linkage(graph, _at_centres(features, superpixels, areas), areas),
    ]
    touching = np.zeros((len(areas), len(areas)), np.float32)
    touching[graph.edge_list()] = 1
    members = np.concatenate([_candidates(tree, touching + touching.T) for tree, _ in trees])
    shares = members @ areas / areas.sum()
    return Proposals(superpixels, members[(shares >= _SHARES[0]) & (shares <= _SHARES[1])])


def _superpixels(lab: Any) -> Indices:
    # SLIC rescales its input to 0-1, so the usual compactness of 10 in Lab units is rescaled too.
    compactness = 10 / max(float(np.ptp(lab)), 1)
    labels = slic(lab, _SUPERPIXELS, compactness, max_num_iter=5, sigma=0.5, convert2lab=False, start_label=0)
    return np.asarray(labels, np.intp)


def _candidates(tree: Any, touching: Floats) -> Floats:
    """Every node of a tree, and the unions of two of its highest nodes that touch and do not overlap."""
    leaves = np.eye(tree.num_leaves(), dtype=np.uint8)
    nodes = higra.accumulate_sequential(tree, leaves, higra.Accumulators.max).astype(np.float32)
    # Nodes are numbered in the order of merging. Siblings are left out: their union is their parent.
    parents = tree.parents()[:-1]
    highest = np.flatnonzero(parents >= len(nodes) - _PAIRED_NODES // 2)
    top, parents = nodes[highest], parents[highest]
    pairs = (top @ touching @ top.T > 0) & (top @ top.T == 0) & (parents[:, None] < parents)
    first, second = np.nonzero(pairs)
    return np.concatenate([nodes, top[first] + top[second]])


def _at_centres(features: Floats, superpixels: Indices, areas: NDArray[np.float64]) -> Floats:
    """[superpixels, channels]: the features at each superpixel's centre, scaled to unit length."""
    places = (np.indices(superpixels.shape, np.float32) + 0.5).T / superpixels.shape
    centres = _totals(superpixels, places.T) / areas[:, None] * features.shape[1:] - 0.5
    rows, columns = (
        np.maximum(0, 1 - np.abs(centre.clip(0, side - 1)[:, None] - np.arange(side)))
        for centre, side in zip(centres.T, features.shape[1:], strict=True)
    )
    weights = (rows[:, :, None] * columns[:, None]).reshape(len(areas), -1).astype(np.float32)
    sampled = weights @ features.reshape(len(features), -1).T
    return np.asarray(sampled / np.maximum(np.linalg.norm(sampled, axis=1, keepdims=True), 1e-9))


def _near_superpixels(superpixels: Indices) -> Any:
    """[pixels, superpixels], sparse: 1 for the superpixels in the square around each pixel."""
    rows, columns = superpixels.shape

    def band(side: int) -> Any:
        return sparse.diags_array([1] * 5, offsets=_CONTOUR_OFFSETS, shape=(side, side), dtype=np.float32)

    across = sparse.kron(sparse.eye_array(rows, dtype=np.float32), band(columns), "csr")
    down = sparse.kron(band(rows), sparse.eye_array(columns, dtype=np.float32), "csr")
    return (down @ (across @ _one_hot(superpixels))).sign()


def _totals(superpixels: Indices, maps: Any) -> Floats:
    """[superpixels, maps]: each map summed over each superpixel."""
    return np.asarray(_one_hot(superpixels).T @ maps.reshape(len(maps), -1).T, np.float32)


def _one_hot(superpixels: Indices) -> Any:
    count = superpixels.size
    return sparse.csr_array((np.ones(count, np.float32), superpixels.ravel(), np.arange(count + 1)))
