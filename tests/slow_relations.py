"""The relation models in plain NumPy, for records with one pair. Paths come from a search of the tree."""

import itertools

import numpy as np

from cfie_jax.model.readouts import Between
from tests.slow_model import SlowModel


def ancestors(heads, word):
    chain = [word]
    while heads[chain[-1]] not in (chain[-1], -1):
        chain.append(heads[chain[-1]])
    return chain


def path_words(heads, own):
    found = set(own)
    for first, second in itertools.combinations([word for word in own if heads[word] >= 0], 2):
        up, down = ancestors(heads, first), ancestors(heads, second)
        found |= set(up) ^ set(down) | {next(word for word in up if word in down)}
    return found


def kept_words(heads, own, prune):
    if prune is None:
        return {word for word, head in enumerate(heads) if head >= 0} | set(own)
    path = path_words(heads, own)
    return {word for word in range(len(heads)) if path.intersection(ancestors(heads, word)[: prune + 1])}


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


class SlowRelations(SlowModel):
    def pair_logits(self, record):
        spans = [record.spans[index] for index in record.relations[0].args]
        self.arguments = [list(range(*span.token_range)) for span in spans]
        own, tags = sum(self.arguments, []), list(record.entity_tags)  # noqa: RUF017
        for span in record.spans:
            tags[span.token_start : span.token_end] = [span.label] * (span.token_end - span.token_start)
        self.kept = sorted(kept_words(record.heads, own, self.model.prune))
        self.path = sorted(set(kept_words(record.heads, own, 0)) - set(own))
        roles = [
            next((n for n, words in enumerate(self.arguments) if word in words), None) for word in range(len(tags))
        ]
        columns = {
            "pos": (self.vocabulary.pos, record.pos),
            "ner": (self.vocabulary.entity_tags, tags),
            "role": ([0, 1, 2], roles),
        }
        features = [self.embed(f"inputs/features/{name}", *columns[name]) for name in self.model.input_features]
        inputs = np.hstack([self.inputs(record.tokens), *features])
        hidden = {"path": path_words(record.heads, own), "token": own, "null": range(len(tags))}
        hidden = (hidden | {"context": set(range(len(tags))) - set(own)})[self.mask.scope]
        visible = np.array([[word not in hidden] for word in range(len(tags))])

        s = self.encode(inputs)
        x = self.read_out(self.mix(s, record.heads))
        x_star = self.read_out(
            self.mix(self.encode(inputs * visible) if self.mask.site == "input" else s * visible, record.heads)
        )
        nodes = {"s": s.max(0)} | {
            name: self.maxima(self.embed(f"features/{name}", *columns[name])) for name in ("pos", "ner")
        }

        def y(x, zeroed=()):
            return sum(
                self.linear(f"heads/{name}", node * (name not in zeroed)) for name, node in (nodes | {"x": x}).items()
            )

        cut = [word if {word, head} & set(own) else head for word, head in enumerate(record.heads)]
        without = [y(0 * x), *(y(x, names) for names in (["s"], ["ner"], ["pos"], ["ner", "pos"])), y(x_star)]
        found = {
            "y": y(x),
            "y_zero": y(0 * x),
            "y_alone": y(x, nodes),
            "y_star": y(x_star),
            "x_star": self.linear("heads/x", x_star),
        }
        return found | {"y_without": np.concatenate([*without, y(self.read_out(self.mix(s, cut)))])}

    def maxima(self, h):
        return np.concatenate([h[words].max(0) for words in self.arguments])

    def mix(self, h, heads):
        links = np.eye(len(h))
        for word, head in enumerate(heads):
            if word in self.kept and head in self.kept:
                links[word, head] = links[head, word] = 1
        links /= links.sum(1, keepdims=True)
        for layer in range(self.model.edge_layers if self.model.edge == "gcn" else 0):
            h = np.maximum(self.linear(f"edge/layers/{layer}/linear", links @ h), 0)
        return self.aggcn(h, links) if self.model.edge == "aggcn" else h

    def aggcn(self, h, links):
        outputs = [self.linear("edge/aggcn/entry", h)]
        for kind, (index, sublayers) in itertools.product(
            ("on_tree", "attended"), enumerate(self.model.aggcn_sublayers)
        ):
            name, x, graphs, results = f"edge/aggcn/{kind}/{index}", outputs[-1], [links], []
            if kind == "attended":
                queries, keys = (
                    np.split(each, self.model.aggcn_heads, 1)
                    for each in np.split(self.linear("edge/aggcn/query_key", x), 2, 1)
                )
                graphs = [
                    (softmax(q @ k.T / np.sqrt(q.shape[1])) + np.eye(len(x))) / 2
                    for q, k in zip(queries, keys, strict=True)
                ]
            for head, graph in enumerate(graphs):
                read = [x]
                for layer in range(sublayers):
                    kernel, bias = self.w[f"{name}/kernels/{layer}"][head], self.w[f"{name}/bias"][layer, head]
                    read.append(np.maximum(graph @ np.hstack(read) @ kernel + bias, 0))
                results.append(np.hstack(read[1:]) + x)
            outputs.append(self.linear(f"{name}/joined", np.hstack(results)))
        return self.linear("edge/aggcn/joined", np.hstack(outputs[1:]))

    def read_out(self, h):
        x = np.concatenate([h[self.kept].max(0), self.maxima(h)])
        if self.model.readout == "between":
            own = [word for words in self.arguments for word in words]
            between = [word for word in range(min(own), max(own)) if word not in own]
            distances = [(len(self.path), False)] + [
                (max(b[0] - a[-1], a[0] - b[-1]) - 1, b[0] < a[0]) for a, b in itertools.pairwise(self.arguments)
            ]
            embedded = [
                self.w["readout/distances"][slot, 2 * sum(size >= each for each in Between.STEPS) + backwards]
                for slot, (size, backwards) in enumerate(distances)
            ]
            groups = [h[words].max(0) if words else 0 * h[0] for words in (self.path, between)]
            x = np.concatenate([self.maxima(h), *groups, *embedded])
        if self.model.readout == "attention":
            away = [
                [min((word - each for each in words), key=abs) for words in self.arguments] for word in range(len(h))
            ]
            keys = self.linear(
                "readout/key", np.hstack([h, self.w["readout/distances"][100 + np.array(away)].reshape(len(h), -1)])
            )
            x = softmax(np.tanh(keys + h[-1] @ self.w["readout/query/kernel"]) @ self.w["readout/score"]) @ h
        for layer in range(self.model.readout_layers):
            x = np.maximum(self.linear(f"readout/layers/{layer}", x), 0)
        return x
