"""The paper's equations in plain NumPy: one sentence, one token and one masked pass at a time.

It reads Records and named weights, and shares no arithmetic, batching or masking with the package.
"""

import numpy as np


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def masked_words(scope, heads, token):
    def neighbours(word):
        return {other for other, head in enumerate(heads) if head == word} | {heads[word]}

    near = neighbours(token) - {token}
    return {
        "token": {token},
        "parent": {heads[token]} - {token},
        "one_hop": near,
        "token_and_one_hop": near | {token},
        "two_hop": near.union(*map(neighbours, near)) - {token},
        "null": set(range(len(heads))),
    }[scope]


class SlowModel:
    def __init__(self, config, vocabulary, weights, vectors):
        self.model, self.mask, self.vocabulary, self.vectors = config.model, config.mask, vocabulary, vectors
        self.w = {name: np.asarray(value, np.float64) for name, value in weights.items()}

    def linear(self, name, x):
        return x @ self.w[f"{name}/kernel"] + self.w[f"{name}/bias"]

    def embed(self, name, known, values):
        table = self.w[name]
        return np.array([table[known.index(each) + 1] if each in known else 0 * table[0] for each in values])

    def spelling(self, word):
        def convolve(x, kernel, bias):
            padded = np.pad(x, ((1, 1), (0, 0)))
            return elu(np.array([sum(padded[i + k] @ kernel[k] for k in range(3)) + bias for i in range(len(x))]))

        known, w = self.vocabulary.chars, {name.rpartition("/")[2]: each for name, each in self.w.items()}
        x = w["embedding"][[known.index(char) + 2 if char in known else 1 for char in word[:20]]]
        hidden = convolve(x, w["kernel_1"], w["bias_1"])
        return convolve(hidden, np.split(w["kernel_2"], 3, axis=1), w["bias_2"]).max(0)

    def inputs(self, tokens):
        hashes, size = self.vocabulary.word_ids(tokens) - 1, self.vocabulary.shared_rows
        words = sum(self.w["inputs/tuned"][1 + each % size] for each in (hashes, hashes // 2**15)) / 2
        words = words + self.vectors.lookup(tokens)
        return np.hstack([words, [self.spelling(token) for token in tokens]]) if self.model.char_size else words

    def lstm(self, name, x, directions=2):
        outputs = []
        for direction in range(directions):
            w, u, b = (self.w[f"{name}/directions/{direction}/{each}"] for each in ("input_kernel", "kernel", "bias"))
            h, c, own = np.zeros(len(u)), np.zeros(len(u)), np.zeros((len(x), len(u)))
            for t in range(len(x))[:: -1 if direction else 1]:
                i, f, g, o = np.split(x[t] @ w + h @ u + b, 4)
                c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
                own[t] = h = sigmoid(o) * np.tanh(c)
            outputs.append(own)
        return np.hstack(outputs)

    def encode(self, x):
        for layer in range(self.model.encoder_layers if self.model.encoder == "bilstm" else 0):
            x = self.lstm(f"encoder/layers/{layer}", x, 1 + self.model.bidirectional)
        return x

    def edge(self, s, record, zeroed=()):
        """Eq. 4 or Eq. 3, with some rows of its input zeroed."""
        s = gelu(self.linear("edge/narrow", s)) if self.model.edge_input_size else s
        heads, x, recurrent = record.heads, s.copy(), self.model.edge in ("dglstm", "lstm")
        if self.model.edge == "dglstm":
            x = np.hstack([s, s[heads], self.embed("edge/deprels", self.vocabulary.deprels, record.deprels)])
        x[list(zeroed)] = 0
        for name in (f"edge/layers/{layer}" for layer in range(self.model.edge_layers)):
            if recurrent:
                x = self.lstm(name, x)
            elif self.model.edge == "mlp":
                x = gelu(self.linear(name, x))
            elif self.model.edge == "gcn":
                joined = [x[list(masked_words("token_and_one_hop", heads, i))] for i in range(len(x))]
                if self.model.gcn_form == "paper":
                    x = sigmoid(self.linear(f"{name}/linear", np.array([rows.sum(0) for rows in joined])))
                else:
                    x = np.maximum(self.linear(f"{name}/linear", np.array([rows.mean(0) for rows in joined])), 0)
        return self.linear("edge/dense", x) if recurrent else x

    def outcome(self, x, s, record, zeroed=()):
        nodes = {"x": x, "s": s}
        for name, column in (("pos", "pos"), ("ner", "entity_tags")):
            if name in self.model.heads:
                found = self.embed(f"features/{name}", getattr(self.vocabulary, column), getattr(record, column))
                nodes[name] = found * (name not in zeroed)
        branches = {name: self.linear(f"heads/{name}", nodes[name]) for name in self.model.heads}
        for name in {"x", "s"} & branches.keys() if "names" in self.w else ():
            branches[name] += (nodes[name] @ self.w[f"heads/{name}/projection"]) @ self.w["names"].T
        total = sum(branches.values())
        return (total if self.model.fusion == "sum" else self.linear("gate", x) * sigmoid(total)), branches

    def counterfactual_x(self, record):
        inputs, rows = self.inputs(record.tokens), []
        for token in range(len(inputs)):
            masked = masked_words(self.mask.scope, record.heads, token)
            if self.mask.site == "input":
                kept = np.array([[word not in masked] for word in range(len(inputs))])
                rows.append(self.edge(self.encode(inputs * kept), record)[token])
            else:
                rows.append(self.edge(self.encode(inputs), record, masked)[token])
        return np.array(rows)

    def logits(self, record):
        s = self.encode(self.inputs(record.tokens))
        x = self.edge(s, record)
        y, branches = self.outcome(x, s, record)
        y_star, starred = self.outcome(self.counterfactual_x(record), s, record, self.mask.features)
        return branches | {
            "y": y,
            "features": x,
            "y_zero": self.outcome(0 * x, s, record)[0],
            "y_star": y_star,
            "x_star": starred["x"],
        }

    def loss(self, records, tags, branch_weight):
        """Eq. 2, as a mean over the tokens."""
        found = [self.logits(record) for record in records]

        def entropy(name):
            logits = np.concatenate([each[name] for each in found])
            return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(tags)), tags])

        return entropy("y") + branch_weight * sum(map(entropy, self.model.heads))
