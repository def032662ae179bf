"""docs/rules.md in slow, plain Python, one tree at a time. It imports nothing from `ez`.

It keeps every action of every node and works in float64. `closest_call` records how near any
decision came to a tie, where float32 may rightly decide otherwise.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

TINY = float(np.finfo(np.float32).tiny)


@dataclass
class Node:
    state: object = None
    v: float = 0.0
    logits: np.ndarray = None  # Minus infinity where illegal.
    reward: float = 0.0
    discount: float = 1.0
    N: int = 0
    V: float = 0.0
    in_flight: int = 0
    children: dict = field(default_factory=dict)

    @property
    def legal(self):
        return [a for a, logit in enumerate(self.logits) if logit > -math.inf]

    @property
    def prior(self):
        return softmax(self.logits)

    @property
    def visited(self):
        return [a for a, child in self.children.items() if child.N > 0]

    def n(self, a):
        return self.children[a].N if a in self.children else 0

    def n_with_flight(self, a):
        return self.n(a) + (self.children[a].in_flight if a in self.children else 0)

    def Q(self, a):
        child = self.children[a]
        return child.reward + child.discount * child.V


def softmax(logits):
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def mask(logits, legal):
    logits = np.asarray(logits, float)
    allowed = logits > -9000 if legal is None else (logits > -9000) & np.asarray(legal, bool)
    return np.where(allowed, logits, -math.inf)


class Search:
    """`step(state, action)` gives (state, reward, discount, value, logits, legal)."""

    def __init__(self, step, *, num_simulations, discount, variant="mctx", **more):
        self.step, self.budget, self.discount = step, num_simulations, discount
        self.mctx = variant == "mctx"
        self.max_depth = more.pop("max_depth", None) or math.inf
        self.delta = more.pop("min_max_delta", 0.01)
        self.chance = more.pop("chance", False)
        self.more = more
        self.root = None
        self.closest_call = math.inf

    def run(self, state, value, logits, legal=None, noise=None):
        logits = mask(logits, legal)
        if self.root is None:
            self.root = Node(N=1, V=value)
            self.lo, self.hi = math.inf, -math.inf
        root = self.root
        root.state, root.v, root.logits = state, value, logits
        width = len(logits)
        if not root.legal:
            self.root = None
            zeros = np.zeros(width)
            return dict(action=-1, policy=zeros, visits=zeros, value=value, q_values=zeros + value)
        for a in set(root.children) - set(root.legal):
            root.V = (root.V * root.N - root.n(a) * root.Q(a)) / (root.N - root.n(a))
            root.N -= root.n(a)
            del root.children[a]

        action, policy = self.search(root, noise)
        visits = [root.n(a) for a in range(width)]
        q_values = self.completed(root, mctx=True)
        return dict(action=action, policy=policy, visits=visits, value=root.V, q_values=q_values)

    def advance(self, *moves):
        for depth, move in enumerate(moves, 1):
            child = self.root and self.root.children.get(move)
            self.root = None if child is None or self.closed(child, depth) else child

    def closed(self, node, depth):
        return node.discount == 0 or not node.legal or depth >= self.max_depth

    def ranked(self, node, scores, actions, places=1):
        order = sorted(actions, key=lambda a: (-scores[a], -node.logits[a], a))
        for better, worse in pairwise(order[: places + 1]):
            gap = scores[better] - scores[worse]
            size = max(abs(scores[better]), abs(scores[worse]), 1e-30)
            if gap > 0 or node.n(better) or node.n(worse):
                self.closest_call = min(self.closest_call, gap / size)
        return order

    def completed(self, node, mctx):
        visited = node.visited
        prior = np.maximum(node.prior, TINY) if mctx else node.prior
        mass = sum(prior[a] for a in visited)
        mean = sum(prior[a] * node.Q(a) for a in visited) / mass if mass else 0
        if mctx:
            total = sum(node.n(a) for a in visited)
            mixed = (node.v + total * mean) / (1 + total)
        else:
            mixed = node.V if mass < 1e-6 else (node.V + node.N * mean) / (1 + node.N)
        return np.array([node.Q(a) if a in visited else mixed for a in range(len(prior))])

    def within_node(self, q, values):
        low, high = min(values), max(values)
        if high - low <= 1e-6 * max(abs(low), abs(high)):
            return q * 0
        self.closest_call = min(self.closest_call, (high - low) / max(abs(low), abs(high)) / 10)
        return (q - low) / max(high - low, 1e-8)

    def across_tree(self, q):
        if self.hi > self.lo:
            q = (q - self.lo) / max(self.hi - self.lo, self.delta)
        return np.clip(q, 0, 1)

    def descend(self, first_action=None):
        """The path to a leaf, and whether that leaf is new."""
        path = [self.root]
        self.mean_q = 0
        while True:
            node, depth = path[-1], len(path) - 1
            if depth and (node.N == 0 or self.closed(node, depth)):
                return path, False
            if depth == 0 and first_action is not None:
                action = first_action
            else:
                scores = self.scores(node, depth)
                if self.chance and depth % 2:
                    scores = [p / (1 + node.n_with_flight(c)) for c, p in enumerate(node.prior)]
                action = self.ranked(node, scores, node.legal)[0]
            if action not in node.children:
                node.children[action] = Node(state=(node.state, action))
                return [*path, node.children[action]], True
            path.append(node.children[action])

    def back_up(self, path):
        leaf = path[-1]
        if leaf.N == 0:
            leaf.state, leaf.reward, leaf.discount, v, logits, legal = self.step(*leaf.state)
            if leaf.discount != 0:
                leaf.v, leaf.logits = v, mask(logits, legal)
            leaf.V = leaf.v
        leaf.N += 1
        g = leaf.v
        for parent, child in reversed(list(pairwise(path))):
            g = child.reward + child.discount * g
            parent.N += 1
            parent.V += (g - parent.V) / parent.N
            self.on_edge(child, g)
        self.on_root(g)

    def include(self, value):
        self.lo, self.hi = min(self.lo, value), max(self.hi, value)


class Gumbel(Search):
    def on_edge(self, child, g):
        self.include(g)

    def on_root(self, g):
        self.include(self.discount * g)

    def sigma(self, node):
        q = self.completed(node, self.mctx)
        scaled = self.within_node(q, q) if self.mctx else self.across_tree(q)
        most = max(node.n(a) for a in range(len(q)))
        return (self.more.get("c_visit", 50) + most) * self.more.get("c_scale", 0.1) * scaled

    def scores(self, node, depth):
        n = np.array([node.n(a) for a in range(len(node.logits))])
        improved = softmax(node.logits + self.sigma(node))
        return improved - n / (1 + (n.sum() if self.mctx else node.N))

    def search(self, root, noise):
        self.noisy = root.logits + (0 if noise is None else np.asarray(noise, float))
        m = min(self.more.get("num_top_actions", 16), len(root.legal))
        action = self.halve_mctx(root, m) if self.mctx else self.halve_efficientzero(root, m)
        return action, softmax(root.logits + self.sigma(root))

    def by_score(self, actions, places=1):
        return self.ranked(self.root, self.noisy + self.sigma(self.root), actions, places)

    def play_round(self, size, pick):
        limit = self.more.get("leaves_per_call") or size
        for start in range(0, size, limit):
            paths = [self.descend(pick(i))[0] for i in range(start, min(start + limit, size))]
            for path in paths:
                self.back_up(path)

    def halve_mctx(self, root, m):
        sizes, w = [], m
        while sum(sizes) < self.budget:
            rounds = max(1, self.budget // (math.ceil(math.log2(m)) * w)) if m > 1 else self.budget
            sizes += [w] * rounds
            w = max(2, w // 2)

        counts = dict.fromkeys(root.legal, 0)
        for j, size in enumerate(sizes):

            def pick(_, j=j):
                action = self.by_score([a for a in counts if counts[a] == j])[0]
                counts[action] += 1
                return action

            if left := self.budget - sum(counts.values()):
                self.play_round(min(size, left), pick)
        return self.by_score([a for a in counts if counts[a] == max(counts.values())])[0]

    def halve_efficientzero(self, root, m):
        if self.budget == 0:
            return self.by_score(root.legal)[0]
        candidates = self.ranked(root, self.noisy, root.legal, m)[:m]
        left, w, seen = self.budget, m, set()
        while left:
            rounds = left
            if m > 1 and (not seen or w > 2):
                rounds = max(1, math.floor(self.budget / (math.log2(m) * w)))
            for _ in range(rounds):
                if size := min(w, left):
                    self.play_round(size, candidates.__getitem__)
                    seen.update(candidates[:size])
                    left -= size
            w = max(1, w // 2)
            candidates = self.by_score([a for a in candidates if a in seen], w)[:w]
        return candidates[0]


class PUCT(Search):
    def on_edge(self, child, g):
        self.include(child.reward + child.discount * child.V)

    def on_root(self, g):
        pass

    def scores(self, node, depth):
        actions = range(len(node.logits))
        n = np.array([node.n_with_flight(a) for a in actions])
        known = [node.Q(a) for a in node.visited]
        if self.mctx:
            total = node.N + node.in_flight
            q = [self.within_node(node.Q(a), [node.V, *known]) if node.n(a) else 0 for a in actions]
        else:
            total = n.sum()
            if depth == 0:
                self.mean_q = np.mean(known) if known else 0
            else:
                self.mean_q = (np.sign(node.discount) * self.mean_q + sum(known)) / (1 + len(known))
            q = [self.across_tree(node.Q(a) if node.n(a) else self.mean_q) for a in actions]
        c_base = self.more.get("c_base", 19652)
        c = self.more.get("c_init", 1.25) + math.log((total + c_base + 1) / c_base)
        return np.array(q) + node.prior * math.sqrt(total) * c / (1 + n)

    def search(self, root, noise):
        if noise is not None and self.budget:
            eta = np.where(root.logits > -math.inf, noise, 0)
            f = self.more.get("dirichlet_fraction", 0.25)
            with np.errstate(divide="ignore"):
                root.logits = np.log((1 - f) * root.prior + f * eta / eta.sum())

        limit, left = self.more.get("leaves_per_call", 1), self.budget
        while left:
            paths, marked, meetings = [], [], 0
            while len(paths) < min(limit, left) and meetings < limit:
                path, is_new = self.descend()
                if is_new or path[-1].N:
                    paths.append(path)
                else:
                    meetings += 1
                for node in path:
                    node.in_flight += 1
                marked += path
            for node in marked:
                node.in_flight = 0
            for path in paths:
                self.back_up(path)
            left -= len(paths)

        n = np.array([root.n(a) for a in range(len(root.logits))])
        action = min(root.legal, key=lambda a: (-n[a], -root.logits[a], a))
        return action, n / n.sum() if n.sum() else root.prior
