"""The learning recognizer as docs/recognizer.md states it, a pixel at a time, in plain Python."""

from itertools import product


class Reference:
    def __init__(self, design):
        self.design, self.pooler = design, design.pooler
        self.codebook = [[[0] * self.pooler.patch**2 for _ in range(size)] for size in self.pooler.level_sizes]
        self.counters = [[0] * design.classes for _ in range(design.code_bits)]
        self.frames = 0

    def patches(self, image):
        height, width = self.design.image.shape
        level = self.pooler.threshold * self.design.image.max_pixel
        ink = {(y, x) for y, x in product(range(height), range(width)) if image[y][x] >= level}
        offsets = range(-(self.pooler.patch // 2), self.pooler.patch // 2 + 1)
        return [
            (y, x, [(y + down, x + across) in ink for down, across in product(offsets, offsets)])
            for y, x in product(range(height), range(width))
            if (y, x) not in ink and ink & {(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)}
        ]

    def descend(self, patch, adapt):
        node = 0
        for entries, branches, novelty in zip(self.codebook, self.pooler.branches, self.pooler.novelty, strict=True):
            children = range(node * branches, (node + 1) * branches)
            node = children[first_best([-distance(entries[child], patch, novelty) for child in children])]
            if adapt:
                moved = zip(entries[node], patch, strict=True)
                entries[node] = [clamp(counter + (1 if ink else -1), self.pooler.bits) for counter, ink in moved]
        return node

    def names(self, patches, adapt=False):
        names = [0] * self.design.stage_lengths["coincidence"]
        for y, x, patch in patches:
            names[y * self.design.image.width + x] = 1 + self.descend(patch, adapt)
        return names

    def match(self, image):
        design, pooler = self.design, self.pooler
        names, sdr = self.names(self.patches(image)), []
        tops, lefts = (
            range(pooler.border, side - pooler.border - pooler.window + 1, pooler.stride) for side in design.image.shape
        )
        for top, left in product(tops, lefts):
            inside = product(range(top, top + pooler.window), range(left, left + pooler.window))
            found = {names[y * design.image.width + x] for y, x in inside}
            sdr += [int(1 + leaf in found) for leaf in range(pooler.coincidences)]
        vote = (lambda counter: counter) if design.matcher.kind == "sum" else (lambda c: c >= design.memory.sigma)
        active = [word for word, bit in zip(self.counters, sdr, strict=True) if bit]
        score = [sum(vote(word[label]) for word in active) for label in range(design.classes)]
        return {"coincidence": names, "sdr": sdr, "score": score, "winner": [first_best(score)]}

    def train(self, image, label):
        memory, every, adapted = self.design.memory, self.pooler.adapt_every, []
        if self.frames < self.pooler.freeze_after:
            adapted = self.patches(image)[every - 1 :: every]
            self.frames += 1
        stages = {"codebook": self.names(adapted, adapt=True)} | self.match(image)
        score, _ = stages.pop("score"), stages.pop("winner")
        others = [other for other in range(len(score)) if other != label]
        rival = others[first_best([score[other] for other in others])]
        lead, after, clamped = score[label] - score[rival], [], 0
        for moved_class, step in ((label, memory.delta), (rival, -memory.delta)):
            for word, bit in zip(self.counters, stages["sdr"], strict=True):
                after.append(0)
                if bit and lead < memory.margin:
                    wanted = word[moved_class] + step
                    after[-1] = word[moved_class] = clamp(wanted, memory.bits)
                    clamped += after[-1] != wanted
        return stages | {"rival": [rival, lead], "counters": after, "saturations": [clamped]}


def distance(counters, patch, novelty):
    if counters[len(counters) // 2] >= 0:
        return novelty
    return sum((counter >= 0) != ink for counter, ink in zip(counters, patch, strict=True))


def first_best(values):
    return values.index(max(values))


def clamp(value, bits):
    return max(-(2 ** (bits - 1)), min(2 ** (bits - 1) - 1, value))
