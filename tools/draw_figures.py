"""Draws the pictures of docs/profiling.md from a real trace and a real snapshot. Needs Pillow."""

import json
import pickle
import tempfile
import zlib
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import nn

IMAGES = Path(__file__).parents[1] / "docs" / "images"
WIDTH, LEFT, RIGHT = 1400, 150, 1385
FONT = ImageFont.load_default(14)
COLORS = ("#8fb8de", "#f6b57c", "#ee9a9b", "#9fd0cb", "#9ccb92", "#f1dc8b", "#c9a7c2", "#c4ab9c")


def training_step():
    """A step that uploads its batch on a side stream."""
    model = nn.Sequential(nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 256)).to("openreg")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    batch, side = torch.randn(512, 512).pin_memory(), torch.openreg.Stream()

    def step():
        main = torch.openreg.current_stream()
        with torch.openreg.stream(side):
            x = batch.to("openreg", non_blocking=True).tanh()
        main.wait_stream(side)
        x.record_stream(main)
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def save(image, name):
    image.quantize(64).save(IMAGES / name, optimize=True)


def draw_trace(trace):
    host = [event for event in trace if event.get("cat") == "cpu_op"]
    work = [event for event in trace if event.get("cat") in ("kernel", "gpu_memcpy")]
    begin = min(event["ts"] for event in host)
    span = max(event["ts"] + event["dur"] for event in host) - begin
    image = Image.new("RGB", (WIDTH, 420), "white")
    pen = ImageDraw.Draw(image)

    def x_of(time):
        return LEFT + (time - begin) / span * (RIGHT - LEFT)

    def box(event, y):
        left, right = x_of(event["ts"]), x_of(event["ts"] + event["dur"])
        name = event["name"].removeprefix("autograd::engine::evaluate_function: ")
        color = COLORS[zlib.crc32(name.split()[-1].encode()) % len(COLORS)]
        pen.rectangle((left, y, right, y + 22), color, "#777")
        for label in (name, name.rpartition("::")[2]):
            if FONT.getlength(label) < right - left - 4:
                pen.text((left + 3, y + 3), label, "black", FONT)
                break

    for millisecond in range(0, int(span / 1000) + 1, max(1, round(span / 8000))):
        x = x_of(begin + 1000 * millisecond)
        pen.line((x, 24, x, image.height), "#e8e8e8")
        pen.text((x, 12), f"{millisecond} ms", "#555", FONT, "mm")

    threads = dict.fromkeys(event["tid"] for event in sorted(host, key=lambda event: event["ts"]))
    rows = {}
    for index, (thread, title) in enumerate(zip(threads, ("main", "backward"), strict=True)):
        top, open_until = 35 + 120 * index, []
        pen.text((8, top + 3), f"host: {title}", "black", FONT)
        for event in sorted(host, key=lambda event: (event["ts"], -event["dur"])):
            if event["tid"] == thread:
                open_until = [end for end in open_until if end > event["ts"]]
                y = rows[event["args"]["External id"]] = top + 24 * min(len(open_until), 3)
                box(event, y)
                open_until.append(event["ts"] + event["dur"])

    launches = {event["id"]: event["ts"] for event in trace if event.get("ph") == "s"}
    for index, stream in enumerate(sorted({event["tid"] for event in work})):
        top = 310 + 55 * index
        pen.text((8, top + 3), f"openreg:0 stream {stream}", "black", FONT)
        for event in (event for event in work if event["tid"] == stream):
            box(event, top)
            x, details = x_of(event["ts"]), event["args"]
            start = (x_of(launches[details["correlation"]]), rows[details["External id"]] + 22)
            pen.line((*start, x, top), "#555")
            pen.polygon((x, top, x - 3, top - 6, x + 3, top - 6), "#555")
    save(image, "trace.png")


def draw_memory(entries):
    """Each allocation is a band, stacked on those that are older."""
    live, columns = {}, []
    for number, entry in enumerate(entries):
        if entry["action"] == "alloc":
            live[entry["addr"]] = (entry["size"], COLORS[number % len(COLORS)])
        elif entry["action"] == "free_completed":
            del live[entry["addr"]]
        else:
            continue
        columns.append(list(live.values()))
    peak = max(sum(size for size, _ in column) for column in columns)
    image = Image.new("RGB", (WIDTH, 420), "white")
    pen = ImageDraw.Draw(image)
    left, floor, scale = 80, 385, 365 / peak
    for mebibytes in range(0, (peak >> 20) + 1, 4):
        y = floor - (mebibytes << 20) * scale
        pen.line((left, y, RIGHT, y), "#e8e8e8")
        pen.text((left - 8, y), f"{mebibytes} MiB", "#555", FONT, "rm")
    step = (RIGHT - left) / len(columns)
    for index, column in enumerate(columns):
        x, y = left + index * step, floor
        for size, color in column:
            pen.rectangle((x, y - size * scale, x + step, y), color)
            y -= size * scale
    caption = f"Allocations and frees, in order. Peak: {peak / (1 << 20):.1f} MiB"
    pen.text((WIDTH / 2, 404), caption, "#555", FONT, "mm")
    save(image, "memory.png")


def main():
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        snapshot, trace = Path(folder, "snapshot.pickle"), Path(folder, "trace.json")
        torch.openreg.memory._record_memory_history(stacks="python")
        step = training_step()
        for _ in range(3):
            step()
        torch.openreg.memory._dump_snapshot(snapshot)
        torch.openreg.memory._record_memory_history(None)
        draw_memory(pickle.loads(snapshot.read_bytes())["device_traces"][0])

        with torch.profiler.profile() as profiler:
            step()
        profiler.export_chrome_trace(str(trace))
        draw_trace(json.loads(trace.read_text())["traceEvents"])


if __name__ == "__main__":
    main()
