"""Asks TF Serving over REST, and prints one JSON line a text. Needs only the standard library."""

import argparse
import json
import sys
import urllib.error
import urllib.request


def build_request(signature: str, texts: list[str], pairs: bool = False) -> bytes:
    if pairs:
        instances = [{"text_a": a, "text_b": b} for a, b in zip(texts[::2], texts[1::2], strict=True)]
    else:
        instances = [{"text": text} for text in texts]
    return json.dumps({"signature_name": signature, "instances": instances}).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+")
    parser.add_argument("--url", default="http://localhost:8501/v1/models/tcv")
    parser.add_argument("--signature", default="serving_default", help="or vector, or concepts")
    parser.add_argument("--pairs", action="store_true", help="take the texts two by two, for a relatedness model")
    flags = parser.parse_args()
    if flags.pairs and len(flags.texts) % 2:
        parser.error("--pairs needs an even number of texts")
    if not flags.url.startswith(("http://", "https://")):
        parser.error("--url must start with http:// or https://")
    body = build_request(flags.signature, flags.texts, flags.pairs)
    request = urllib.request.Request(f"{flags.url}:predict", body, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            predictions = json.load(response)["predictions"]
    except urllib.error.HTTPError as error:
        sys.exit(f"Serving answered {error.code}: {error.read().decode()}")
    except OSError as error:
        sys.exit(f"No answer from {flags.url}: {error}")
    for prediction in predictions:
        print(json.dumps(prediction, ensure_ascii=False))


if __name__ == "__main__":
    main()
