"""Algorithm 1, transcribed line by line with plain loops. The numbers are the paper's lines."""


def spatial_pooler(image, weight_sets, n, m, rule):
    height, width = len(image), len(image[0])
    # 9-11: blocks of N × N pixels, and their overlaps
    overlap = []
    for top in range(0, height, n):
        overlap.append([])
        for left in range(0, width, n):
            total = 0
            for w in weight_sets:
                for y in range(n):
                    for x in range(n):
                        if top + y < height and left + x < width:
                            total += w[y][x] * image[top + y][left + x]
            overlap[-1].append(total)
    # 12-19: inhibition blocks of M × M columns
    rows, columns = len(overlap), len(overlap[0])
    sp_image = [[None] * columns for _ in range(rows)]
    for top in range(0, rows, m):
        for left in range(0, columns, m):
            block = [(y, x) for y in range(top, min(top + m, rows)) for x in range(left, min(left + m, columns))]
            values = [overlap[y][x] for y, x in block]
            for y, x in block:
                active = overlap[y][x] >= max(values) if rule == "max" else overlap[y][x] * len(values) > sum(values)
                sp_image[y][x] = 1 if active else 0
    return [value for row in overlap for value in row], [bit for row in sp_image for bit in row]


def train(sequence, sp_image, delta, bits):
    # 24-28, with counters that clamp
    clamped = 0
    for i in range(len(sp_image)):
        wanted = sequence[i] + delta if sp_image[i] == 1 else sequence[i] - delta
        sequence[i] = max(-(2 ** (bits - 1)), min(2 ** (bits - 1) - 1, wanted))
        clamped += sequence[i] != wanted
    return clamped


def score(sequence, sp_image, sigma):
    # 29-33 and 36-37
    return sum((1 if counter >= sigma else 0) ^ bit for counter, bit in zip(sequence, sp_image, strict=True))
