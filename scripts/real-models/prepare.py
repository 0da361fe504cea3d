"""Fetches and exports the models of `make test-models`, and records what each one's own code makes of some photographs.

Usage: prepare.py FOLDER [NAME...]. Each model gets a folder with model.onnx and reference.json.
"""

import io
import json
import os
import shutil
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

# The revisions that hutch was compared with.
REVISIONS = {
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
}
PHOTOS = ["chelsea.png", "coffee.png", "zidane.jpg", "phone.jpg", "webcam.jpg"]
SENTENCES = ["The soil in bed four is dry.", "Bed four needs water.", "The invoice is overdue."]

Reference = dict[str, Any]


def fetch(repository: str, folder: Path, *files: str) -> None:
    from huggingface_hub import hf_hub_download

    for file in files:
        hf_hub_download(repository, file, revision=REVISIONS[repository], local_dir=folder)


def package_file(package: str, path: str) -> Path:
    spec = find_spec(package)
    assert spec and spec.origin, f"{package} is not installed"
    return Path(spec.origin).parent / path


def photo(folder: Path, name: str) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(folder.parent / "photos" / name)).convert("RGB")


def box(index: int, label: str, score: float, corners: list[float], size: tuple[int, int]) -> Reference:
    inside = [min(max(value, 0), size[i % 2]) for i, value in enumerate(corners)]
    return {"index": index, "label": label, "score": score, "corners": inside}


def best_five(logits: Any, label: Callable[[int], str]) -> list[Reference]:
    scores, indices = logits[0].softmax(0).topk(5)
    return [{"index": i, "label": label(i), "score": score} for i, score in zip(indices.tolist(), scores.tolist())]


def photos(folder: Path) -> Reference:
    """Copies the photographs, saves some as cameras do, and resizes each with Pillow and OpenCV."""
    import cv2

    for name in ["chelsea.png", "coffee.png"]:
        shutil.copy(package_file("skimage", "data/" + name), folder)
    shutil.copy(package_file("ultralytics", "assets/zidane.jpg"), folder)
    held_upright = Image.Exif()
    held_upright[0x0112] = 6
    bus = Image.open(package_file("ultralytics", "assets/bus.jpg"))
    bus.transpose(Image.Transpose.ROTATE_90).save(folder / "phone.jpg", quality=92, exif=held_upright)
    encoded = io.BytesIO()
    Image.open(package_file("skimage", "data/motorcycle_left.png")).convert("RGB").save(encoded, "JPEG", subsampling=1, restart_marker_rows=1)
    frame = encoded.getvalue()
    (folder / "webcam.jpg").write_bytes(frame[: frame.index(b"\xff\xc4")] + frame[frame.index(b"\xff\xdd") :])
    photo(folder, "coffee.png").save(folder / "lossy.webp", quality=90)
    photo(folder, "coffee.png").convert("CMYK").save(folder / "print.jpg")

    reference: Reference = {}
    for name in [*PHOTOS, "lossy.webp", "print.jpg"]:
        picture = photo(folder, name)
        reference[name] = []
        for size in [(224, 160), (777, 1000)]:
            # The width comes first, as it always does in older releases of Pillow. The latest may swap the passes for speed.
            filters = {method: Image.Resampling[method.upper()] for method in ["bilinear", "bicubic", "lanczos", "nearest"]}
            resized = {method: picture.resize((size[0], picture.height), how).resize(size, how) for method, how in filters.items()}
            resized["opencv"] = Image.fromarray(cv2.resize(np.asarray(picture), size))
            for method, result in resized.items():
                file = f"{name}-{method}-{size[0]}.rgb"
                (folder / file).write_bytes(result.tobytes())
                reference[name].append({"resample": method, "size": f"{size[0]}x{size[1]}", "file": file})
    return reference


def resnet50(folder: Path) -> Reference:
    import torch
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    fetch("microsoft/resnet-50", folder, "config.json", "preprocessor_config.json", "model.safetensors")
    model = AutoModelForImageClassification.from_pretrained(folder).eval()
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    inputs = {name: processor(photo(folder, name), return_tensors="pt").pixel_values for name in PHOTOS}
    torch.onnx.export(model, (inputs[PHOTOS[0]],), folder / "model.onnx", output_names=["logits"])
    return {name: best_five(model(pixels).logits, model.config.id2label.get) for name, pixels in inputs.items()}


def resnet18(folder: Path) -> Reference:
    import timm
    import torch

    fetch("timm/resnet18.a1_in1k", folder, "config.json", "model.safetensors")
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    inputs = {name: transform(photo(folder, name))[None] for name in PHOTOS}
    torch.onnx.export(model, (inputs[PHOTOS[0]],), folder / "model.onnx")
    return {name: best_five(model(pixels), str) for name, pixels in inputs.items()}


def detr(folder: Path) -> Reference:
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    fetch("facebook/detr-resnet-50", folder, "config.json", "preprocessor_config.json", "model.safetensors")
    model = AutoModelForObjectDetection.from_pretrained(folder).eval()
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    any_size = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    any_mask = {1: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}
    example = (torch.zeros(1, 3, 320, 480), torch.ones(1, 320, 480, dtype=torch.int64))
    torch.onnx.export(model, example, folder / "model.onnx", output_names=["logits", "pred_boxes"], dynamic_shapes=(any_size, any_mask))
    reference: Reference = {}
    for name in PHOTOS:
        picture = photo(folder, name)
        outputs = model(**processor(picture, return_tensors="pt"))
        found = processor.post_process_object_detection(outputs, target_sizes=[picture.size[::-1]])[0]
        rows = zip(found["labels"].tolist(), found["scores"].tolist(), found["boxes"].tolist())
        reference[name] = [box(i, model.config.id2label[i], score, corners, picture.size) for i, score, corners in rows]
    return reference


def minilm(folder: Path) -> Reference:
    """The reference is the original model in PyTorch, of which Xenova's is an export."""
    from transformers import AutoModel, AutoTokenizer

    fetch("Xenova/all-MiniLM-L6-v2", folder, "onnx/model.onnx", "config.json", "tokenizer.json", "tokenizer_config.json")
    tokens = AutoTokenizer.from_pretrained(folder)(SENTENCES, padding=True, return_tensors="pt", return_token_type_ids=True)
    states = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()(**tokens).last_hidden_state
    return {"inputs": {name: values.tolist() for name, values in tokens.items()}, "states": states.flatten().tolist()}


def enliven(model: Any, folder: Path, side: int) -> None:
    """Fits an untrained network's batch statistics to the photographs, without which its outputs would not depend on them."""
    import torch

    pixels = np.stack([np.asarray(photo(folder, name).resize((side, side))) for name in PHOTOS])
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
    model(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
    model.eval()


def untrained_yolo(architecture: str, **options: Any) -> Callable[[Path], Reference]:
    """Has Ultralytics export a network with random weights, and decode that export with its own predictor."""

    def prepare(folder: Path) -> Reference:
        import torch
        from ultralytics import YOLO, settings

        settings.update(sync=False)
        torch.manual_seed(0)
        yolo = YOLO(architecture + ".yaml")
        yolo.model.names = {i: f"thing {i}'s name" for i in range(len(yolo.model.names))}
        head = yolo.model.model[-1]
        for branch in [*head.cv3, *(getattr(head, "one2one_cv3", None) or [])]:
            branch[-1].bias.fill_(-3)
            branch[-1].weight.normal_(std=0.1)
        enliven(yolo.model.eval(), folder, 320)
        yolo.model.pt_path = str(folder / "model.pt")
        exported = YOLO(yolo.export(format="onnx", imgsz=(256, 320), simplify=False, **options), task=yolo.task)
        reference: Reference = {}
        for name in PHOTOS:
            picture = photo(folder, name)
            found = exported.predict(picture, imgsz=(256, 320), rect=False, verbose=False)[0]
            boxes = [box(int(row[5]), found.names[int(row[5])], row[4], row[:4], picture.size) for row in found.boxes.data.tolist()]
            reference[name] = [b for b in boxes if b["corners"][2] > b["corners"][0] and b["corners"][3] > b["corners"][1]]
        return reference

    return prepare


STEPS: dict[str, Callable[[Path], Reference]] = {
    "photos": photos,
    "resnet18": resnet18,
    "resnet-50": resnet50,
    "detr": detr,
    "minilm": minilm,
    "yolov8": untrained_yolo("yolov8n"),
    "yolo11-pose": untrained_yolo("yolo11n-pose", dynamic=True),
    "yolo26": untrained_yolo("yolo26n", nms=False),
}


def main(top: Path, names: list[str]) -> None:
    # None of the libraries is to report its use, or to install anything.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    os.environ.update(HF_HOME=str(top / "huggingface"), YOLO_CONFIG_DIR=str(top))
    for name in names or STEPS:
        done = top / name / "reference.json"
        if done.exists():
            continue
        import torch

        print("==> Preparing", name, flush=True)
        done.parent.mkdir(parents=True, exist_ok=True)
        with torch.no_grad():
            unfinished = done.with_suffix(".part")
            unfinished.write_text(json.dumps(STEPS[name](done.parent)))
        unfinished.rename(done)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
