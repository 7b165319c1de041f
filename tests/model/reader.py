"""A reader of model files, written from the manual with nothing of eout. It notes each kind that it meets."""

import datetime
import io
import itertools
import json
import re
import unicodedata
import zipfile
from collections import Counter
from statistics import NormalDist

import numpy as np

GOLDEN = 0x9E3779B97F4A7C15
EPOCH = datetime.datetime(1970, 1, 1)
DATE_PARTS = {
    "": lambda moment: (moment - EPOCH).total_seconds(),
    "month": lambda moment: moment.month,
    "day of month": lambda moment: moment.day,
    "day of year": lambda moment: moment.timetuple().tm_yday,
    "weekday": lambda moment: moment.weekday(),
    "hour": lambda moment: moment.hour + moment.minute / 60 + moment.second / 3600,
}


def read_number(cell, rule):
    if isinstance(cell, str):
        cell = float(re.sub(f"[^-0-9{rule['decimal']}]", "", cell).replace(",", "."))
    return np.nan if cell in rule.get("missing", []) else cell


def read_date(cell, rule):
    fields = [int(digits) for digits in re.findall(r"\d+", cell)]
    year, month, day = (fields[(rule["order"] or "ymd").index(letter)] for letter in "ymd")
    first = rule.get("first_year", 1950)
    return datetime.datetime(year if year > 99 else first + (year - first) % 100, month, day, *fields[3:])


def mix(bits):
    bits = (bits + GOLDEN) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def words_in(text):
    def spaced(letter):
        if "\u3040" <= letter <= "\u30ff" or "\u3400" <= letter <= "\u9fff":
            return f" {letter} "
        is_letter = unicodedata.category(letter)[0] in "LNM" and not "\ufe00" <= letter <= "\ufe0f"
        return letter if is_letter or letter >= "\U00020000" else " "

    return "".join(map(spaced, text)).split()


def ngram_counts(text, word_limit, character_limit):
    text = text and " " + " ".join(unicodedata.normalize("NFC", text[:word_limit]).split()) + " "
    folded = unicodedata.normalize("NFC", text.casefold())
    words = [sum(mix(i * 2**32 + ord(letter)) for i, letter in enumerate(word)) for word in words_in(folded)]
    characters = [mix(ord(letter)) for letter in re.sub("[0-9]", "0", text[:character_limit])]
    counts = Counter()
    for symbols, longest, last_bit in (words, 2, 1), (characters, 4, 0):
        for start in range(len(symbols)):
            bits = 0
            for symbol in symbols[start : start + longest]:
                bits = (bits + symbol) * GOLDEN % 2**64
                counts[bits // 2**33 * 2 + last_bit] += 1
    return counts


def tfidf(a, texts):
    runs = []
    for column, size, end in zip(a["columns"], a["sizes"], a["sizes"].cumsum(), strict=True):
        counts, own = ngram_counts(texts[column], *a["limits"]), slice(end - size, end)
        x = a["weights"][own] * [counts[h] and 1 + np.log(counts[h]) for h in a["hashes"][own].tolist()]
        runs.append(x / (np.linalg.norm(x) or 1))
    return np.concatenate(runs).astype(np.float32)


def softmax(scores):
    return np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()


class Reader:
    """Predicts one row at a time."""

    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read("manifest.json"))
            self.arrays = [np.load(io.BytesIO(archive.read(f"{n}.npy"))) for n in range(manifest["arrays"])]
        assert manifest["format"] == "eout"
        assert manifest["version"] in (1, 2)
        self.model, self.met = manifest["model"], set()

    def meet(self, what, kind):
        self.met.add((what, kind))
        return kind

    def fetch(self, owner):
        return {name: self.arrays[number] for name, number in owner["arrays"].items()}

    def predict(self, row):
        """Return the prediction, and the probabilities or the interval."""
        inputs, classes = self.inputs(row), self.model["target"]["classes"]
        predicted = self.ensemble(self.model["ensemble"], self.damped(inputs))
        if not classes:
            return predicted, self.interval(predicted, inputs)
        self.meet("label", type(classes[0]))
        self.meet("many classes", len(classes) > 2)
        return classes[self.decide(predicted)], predicted

    def damped(self, inputs):
        numbers, time = inputs[0].copy(), self.model.get("time")
        if (
            self.meet("time", time and time["kind"])
            and (past := numbers[time["position"]] - time["start"]) > 0
        ):
            numbers[time["position"]] = time["start"] + past / (1 + past / time["span"])
        return numbers, *inputs[1:]

    def inputs(self, row):
        schema, numbers, codes = self.model["schema"], [], []
        columns = {column["name"]: column for column in schema["columns"]}
        for name, part in schema["numbers"]:
            column = columns[name]
            if row[name] is None:
                numbers.append(np.nan)
            elif self.meet("column", column["kind"]) == "number":
                self.meet("decimal", column["numbers"]["decimal"])
                bounds = column.get("bounds") or (-np.inf, np.inf)
                numbers.append(np.clip(read_number(row[name], column["numbers"]), *bounds))
            else:
                self.meet("date order", column["dates"]["order"])
                numbers.append(
                    DATE_PARTS[self.meet("date part", part)](read_date(row[name], column["dates"]))
                )
        for name, column in columns.items():
            if self.meet("column", column["kind"]) == "category":
                levels, label = column["levels"], str(row[name])
                codes.append(-1 if row[name] is None else levels.index(label) if label in levels else -2)
        split = re.compile(r"[^\W_]+").findall if schema.get("marks_end_words", True) else words_in
        words = [word in split((row[name] or "").casefold()) for name, word in schema["words"]]
        texts = [row[name] or "" for name, column in columns.items() if column["kind"] == "text"]
        return np.array(numbers, float), np.array(codes, int), np.array(words, bool), texts

    def features(self, encoder, inputs):
        terms = [self.term(term["kind"], self.fetch(term), *inputs) for term in encoder["terms"]]
        plain = np.concatenate([[], *terms]).astype(np.float32)
        products = self.fetch(encoder).get("products", [])
        self.meet("products", len(products) > 0)
        return np.array([*plain, *(np.prod(plain[factors[factors >= 0]]) for factors in products)], float)

    def term(self, kind, a, numbers, codes, words, texts):
        columns = a["columns"]
        match self.meet("term", kind if len(columns) else None):
            case "scaled":
                x = numbers[columns]
                return np.where(
                    np.isnan(x), a["fill"], (x.clip(a["low"], a["high"]) - a["center"]) * a["scale"]
                )
            case "squashed":
                x = ((numbers[columns] - a["center"]) * a["scale"]).clip(-1e30, 1e30)
                return np.nan_to_num(np.arcsinh(x) * a["gain"])
            case "gaps":
                return np.isnan(numbers[columns])
            case "contrasts":
                x, y = numbers[columns], numbers[a["others"]]
                return (x - y) / np.maximum(abs(x) + abs(y), 1e-300)
            case "arithmetic":
                x, y = numbers[columns], numbers[a["others"]] * a["factors"]
                results = x + y, x - y, x * y, x / np.where(y == 0, np.nan, y)
                return np.choose(a["operations"], results).clip(-1e30, 1e30)
            case "crosses":
                inputs, found = np.array([*numbers, *codes, 0.0]), []
                runs = (np.split(a[name], np.cumsum(a["sizes"])[:-1]) for name in ("keys", "values"))
                for key, keys, values in zip(inputs[columns], *runs, strict=True):
                    found += [
                        *values[((keys == key) | (np.isnan(keys) & np.isnan(key))).all(axis=1)].sum(axis=0)
                    ]
                return found
            case "indicators":
                return codes[columns] == a["levels"]
            case "lookup":
                return a["values"][a["starts"] + 2 + codes[columns]]
            case "words":
                return words[columns]
            case "ngrams":
                return tfidf(a, texts)
            case "ngram scores":
                return tfidf(a, texts) @ a["coef"]
        return []

    def linear(self, a, x):
        return a["coef"] @ x + a["intercept"]

    def trees(self, a, x):
        total, first_entry = np.zeros(len(a["baseline"])), np.cumsum(a["n_entries"]) - a["n_entries"]
        for root in np.cumsum(a["sizes"]) - a["sizes"]:
            node = root
            while a["left"][node]:
                node = root + int(a["left"][node]) + self.goes_right(a, node, x[a["feature"][node]])
            entries = slice(int(first_entry[node]), int(first_entry[node] + a["n_entries"][node]))
            np.add.at(total, a["outputs"][entries], a["values"][entries])
        return a["baseline"] + total / a["divisor"]

    def goes_right(self, a, node, value):
        rule, threshold = int(a["rule"][node]), a["threshold"][node]
        if rule < 2:
            return self.meet("tree rule", rule) if np.isnan(value) else int(value > threshold)
        self.meet("tree rule", rule)
        bit = int(value - threshold + 1) if 1 <= value - threshold + 1 <= 255 else 0
        return int(a["sets"][4 * np.count_nonzero(a["rule"][:node] == 2) + bit // 64]) >> bit % 64 & 1

    def nearest(self, a, x):
        distances = np.linalg.norm(a["X"] - x, axis=1)
        rows = np.argsort(distances, kind="stable")[: a["k"]]
        targets = np.zeros((len(rows), a["n_outputs"]))
        for target, row in zip(targets, rows, strict=True):
            target[a["offsets"][row] :][: a["values"].shape[1]] = a["values"][row]
        return rows, distances[rows], targets

    def neighbors(self, a, x):
        rows, distances, targets = self.nearest(a, x)
        weights = a["weights"][rows]
        if self.meet("weighting", int(a["weighting"])):
            weights = weights / distances if distances[0] else weights * (distances == 0)
        return weights @ targets / weights.sum()

    def local(self, a, x):
        rows, distances, targets = self.nearest(a, x)
        degree, gaussian, ridge = a["shape"]
        reach = distances / distances[-1]
        taper = np.exp(-3.125 * reach**2) if self.meet("gaussian", bool(gaussian)) else (1 - reach**3) ** 3
        points = np.vstack([a["X"][rows], x]) - a["X"][rows[0]].astype(float)
        varying = np.flatnonzero(points[:-1].any(axis=0))
        sizes = range(self.meet("degree", int(degree)) + 1)
        products = [
            list(factors) for n in sizes for factors in itertools.combinations_with_replacement(varying, n)
        ]
        terms = np.column_stack([points[:, factors].prod(axis=1) for factors in products])
        weighted = terms[:-1].T * a["weights"][rows] * taper
        penalty = np.diag([0] + [ridge] * (len(products) - 1))
        return terms[-1] @ np.linalg.solve(weighted @ terms[:-1] + penalty, weighted @ targets)

    def kernel(self, a, x):
        gamma, degree, coef0 = a["parameters"]
        dots, squares = a["centres"] @ x, ((a["centres"] - x) ** 2).sum(axis=1)
        functions = (
            dots,
            (gamma * dots + coef0) ** degree,
            np.exp(-gamma * squares),
            np.tanh(gamma * dots + coef0),
        )
        values, scores = functions[self.meet("kernel", int(a["function"][0]))], a["intercept"].copy()
        for (start, stop), outputs in zip(itertools.pairwise(a["starts"]), a["outputs"], strict=True):
            scores[outputs] += values[start:stop] @ a["coef"][start:stop]
        return scores

    def additive(self, a, x):
        sides, start = [], 0
        for feature, kind, n in a["axes"]:
            points, cells, start = a["points"][start : start + n], a["cells"][start : start + n], start + n
            shares = np.zeros([n + 2, n + 1, cells.max(initial=0) + 1][self.meet("axis", int(kind))])
            if np.isnan(v := x[feature]):
                shares[0] = 1
            elif kind == 1:
                shares[1:] = [np.interp(v, points, unit) for unit in np.eye(n)]
            else:
                shares[1 + np.sum(points <= v) if kind == 0 else cells[points == v].sum()] = 1
            sides.append(shares)
        scores, start = a["intercept"].copy(), 0
        for first, second in a["terms"]:
            shares = np.outer(sides[first], sides[second] if second >= 0 else 1).ravel()
            size = len(shares) * len(scores)
            scores += shares @ a["tables"][start : start + size].reshape(len(shares), -1)
            start += size
        return scores

    def network(self, a, x):
        x = np.where(np.isnan(x), a["low"], x.clip(a["low"], a["high"]))
        ramps = ((x[a["number_columns"], None] - a["ramp_starts"]) * a["ramp_slopes"]).clip(0, 1)
        ramps, scores = ramps - a["ramp_means"], a["offset"].copy()
        for m, scale in enumerate(a["scales"]):
            numbers = np.einsum("jsr,jr->js", a["number_embeddings"][m], ramps)
            levels = a["level_embeddings"][m][x[a["category_columns"]].astype(int)]
            values = np.concatenate([np.delete(x, a["category_columns"]), numbers.ravel(), levels.ravel()])
            for depth in range(sum(name.startswith("layer_") for name in a)):
                values = a[f"layer_{depth}"][m] @ np.append(values.clip(min=0) if depth else values, 1)
            scores += scale * values
        return scores

    def member(self, member, inputs):
        scores, link = 0, member["link"]
        for part in member["parts"]:
            x = self.features(self.model["encoders"][part["encoder"]], inputs)
            scores += part["weight"] * getattr(self, self.meet("predictor", part["kind"]))(
                self.fetch(part), x
            )
        match self.meet("link", link["name"]):
            case "identity":
                return scores
            case "log":
                return link["scale"] * np.exp(np.minimum(scores, link["most"])) - link["offset"]
            case "logit":
                p = softmax(np.append(0, scores) if len(scores) == 1 else scores)
            case "probability":
                p = scores.clip(0, 1)
        return np.log((p + link["offset"]) / (p + link["offset"]).sum())

    def ensemble(self, ensemble, inputs):
        total = np.array(ensemble["weights"]) @ [
            self.member(member, inputs) for member in ensemble["members"]
        ]
        if len(total) > 1:
            return softmax(total)
        has_exposure = self.meet("exposure", ensemble.get("exposure") is not None)
        return self.at_least(total[0], ensemble["lowest"]) * (
            inputs[0][ensemble["exposure"]] if has_exposure else 1
        )

    def at_least(self, value, lowest):
        return max(value, lowest) if self.meet("lowest", lowest is not None) else value

    def decide(self, probabilities):
        decision = self.model["decision"]
        self.met |= {("decision", name) for name, value in decision.items() if value is not None}
        merits = probabilities * (decision["boosts"] or 1)
        if decision["threshold"] is not None:
            if probabilities[decision["positive"]] >= decision["threshold"]:
                return decision["positive"]
            merits[decision["positive"]] = -1
        return merits.argmax()

    def error(self, share, value, inputs):
        band = self.model["band"]
        a, z = self.fetch(band), abs(NormalDist().inv_cdf(share))
        self.met |= {("band", name) for name, given in (a | band).items() if given is not None}
        scores = [-NormalDist().inv_cdf(tail) for tail in band.get("tails", [0.025])]
        table = (-a["below"] if share < 0.5 else a["above"]).reshape(len(a["knots"]), -1)
        error = np.interp(z, scores, [np.interp(value, a["knots"], column) for column in table.T])
        stretch = self.ensemble(band["stretch"], inputs) if band["stretch"] else 1
        if widening := band.get("widening"):
            far = max(0, (inputs[0][widening["position"]] - widening["last"]) / widening["reach"])
            stretch *= np.sqrt(1 - widening["drift"] * (1 - widening["caution"] * (1 + far**1.5) / 2))
        return stretch * error * max(1, z / scores[-1])

    def interval(self, value, inputs):
        schema, ensemble, remote = self.model["schema"], self.model["ensemble"], 0
        bounds = {column["name"]: column.get("bounds") for column in schema["columns"]}
        for (name, _), number in zip(schema["numbers"], inputs[0], strict=True):
            if bounds[name] and not np.isnan(number):
                remote = max(remote, np.interp(number, np.linspace(*bounds[name], 4), [1, 0, 0, 1]))
        doubt = self.model["band"].get("spread", 0) * remote**2
        low = value + min(self.error(0.025, value, inputs), 0) - doubt
        high = value + max(self.error(0.975, value, inputs), 0) + doubt
        if self.meet("power", ensemble.get("power")) is None:
            return self.at_least(low, ensemble["lowest"]), high
        low, high = max(low, 0) * (value > 0), high * (value > 0)
        if ensemble["power"] == 1:
            return min(np.ceil(low - 1e-9), np.floor(value)), max(np.floor(high + 1e-9), np.floor(value))
        return low, high
