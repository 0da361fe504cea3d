"""Calls the test's models with NVIDIA's tritonclient: triton.py HOST:PORT PICTURE DIGEST"""

import base64
import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


def given(name: str, values: np.ndarray, binary: bool = True) -> triton.InferInput:
    tensor = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    tensor.set_data_from_numpy(values, binary_data=binary)
    return tensor


def report_refusal(what: str, call: Callable[[], object]) -> None:
    try:
        print(what, "was allowed:", call())
    except InferenceServerException as refusal:
        print(what, refusal.status(), refusal.message())


def main(address: str, picture_path: str, digest: str) -> None:
    client = triton.InferenceServerClient(address, concurrency=4, network_timeout=120)
    print("server", client.is_server_live(), client.is_server_ready(), client.get_server_metadata()["extensions"])
    print("ready", [client.is_model_ready(name) for name in ("sums", digest, "torn", "line")], client.is_model_ready("sums", "1"))
    print("inputs", [(t["name"], t["datatype"], t["shape"]) for t in client.get_model_metadata("sums")["inputs"]])

    a, b = np.random.default_rng(1).standard_normal((2, 500, 2), dtype=np.float32)
    for binary_in in (True, False):
        for binary_out in (True, False):
            wanted = [triton.InferRequestedOutput("difference", binary_out), triton.InferRequestedOutput("sum", not binary_out)]
            result = client.infer("sums", [given("b", b, binary_in), given("a", a)], outputs=wanted, request_id="7")
            exact = np.array_equal(result.as_numpy("sum"), a + b) and np.array_equal(result.as_numpy("difference"), a - b)
            print("binary", binary_in, binary_out, "exact", exact, "id", result.get_response()["id"])
    calls = [client.async_infer("fill", [given("count", np.array([n]))]) for n in (0, 1, 3, 1 << 20)]
    print("ones", [int(call.get_result().as_numpy("ones").sum()) for call in calls])
    result = client.infer(digest, [given("a", a), given("b", b)], model_version="1", priority=1, timeout=10**8)
    print("by digest", np.array_equal(result.as_numpy("sum"), a + b))
    for method in ("gzip", "deflate"):
        result = client.infer("sums", [given("a", a), given("b", b)], request_compression_algorithm=method, response_compression_algorithm=method)
        print(method, np.array_equal(result.as_numpy("sum"), a + b))

    picture = Path(picture_path).read_bytes()
    for binary, content in ((True, picture), (False, base64.b64encode(picture))):
        result = client.infer("turn", [given("image", np.array([content], dtype=object), binary)])
        print("picture", result.as_numpy("text")[0].decode(), json.loads(result.as_numpy("result")[0])["classes"][1]["label"])

    report_refusal("not granted", lambda: client.infer("line", [given("x", a)]))
    report_refusal("wrong type", lambda: client.infer("sums", [given("a", a.astype(np.float16)), given("b", b)]))
    report_refusal("config", lambda: client.get_model_config("sums"))
    client.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
