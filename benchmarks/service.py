"""The service on loopback: one patient against an empty route, and the calculator during a large upload.

The server runs in a process of its own. The client is a bare socket, so that its own cost hides no difference.
"""

import json
import multiprocessing
import re
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice, takewhile

from fastapi import APIRouter, Request, Response
from timing import best_time, check_agreement, print_table

from periop import load_model, score, synthetic_cohort
from periop.service.app import create_app
from periop.service.calculator.form import Form
from periop.service.server import listen, server_for
from periop.service.settings import Limits, Settings

ROUNDS, REQUESTS = 60, 50
BATCH = 10_000


def serve(ports):
    router = APIRouter()

    @router.post("/api/empty")
    async def empty(request: Request) -> Response:
        await request.body()
        return Response(b"{}", media_type="application/json")

    with listen("127.0.0.1", 0) as listener:
        server = server_for(create_app(routers=[router]))
        ports.put(listener.getsockname()[1])
        server.run([listener])


def request(path, body, kind="application/json"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def exchange(port, requests):
    """Send each request on one connection, and yield the body of each answer."""
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as answers:
        for each in requests:
            connection.sendall(each)
            head = b"".join(iter(answers.readline, b"\r\n"))
            assert head.startswith(b"HTTP/1.1 200"), head
            if length := re.search(rb"content-length: (\d+)", head):
                yield answers.read(int(length[1]))
            else:
                sizes = iter(lambda: int(answers.readline(), 16), 0)
                yield b"".join(answers.read(size + 2)[:-2] for size in sizes)


def one_patient(port, cohort, model):
    """Every request is a new patient. The two routes take turns, so that other work slows both alike."""
    patients = cohort.select(*load_model(model).questions).drop_nulls().head(ROUNDS * REQUESTS)
    bodies = [{"model": model, "answers": answers} for answers in patients.to_dicts()]
    seconds, answers = {"empty": [], "risk": []}, []
    for start in range(0, len(bodies), REQUESTS):
        for route in seconds:
            requests = [request(f"/api/{route}", body) for body in bodies[start : start + REQUESTS]]
            taken, found = best_time(lambda requests=requests: list(exchange(port, requests)), 1)
            seconds[route].append(taken)
        answers += found
    theirs = score(patients, model)[f"{model.replace('-', '_')}_risk_max"]
    check_agreement(model, [json.loads(answer)["risk_max"] for answer in answers], theirs, 0)
    empty, risk = (REQUESTS / min(seconds[route]) for route in seconds)
    return model, round(empty), round(risk), risk / empty


def batch(port, cohort):
    patients = cohort.select(*load_model("sort").questions).head(BATCH).to_dicts()
    sent = request("/api/risks", {"model": "sort", "patients": patients})
    return best_time(lambda: list(exchange(port, [sent])), 3)[0]


def page_updates(cohort):
    settings = Settings.load()
    questions = Form(settings.targets).asked["sort-judgement"]
    for patient in cohort.select(*questions).drop_nulls().head(200).to_dicts():
        answers = {questions[name].key: str(value) for name, value in patient.items()}
        yield request("/calculator/results", {"models": list(settings.chosen), "answers": answers})


def waits(port, requests):
    """The median, 99th-centile and longest milliseconds to an answer, for requests 10 ms apart."""
    taken, answers = [], exchange(port, requests)
    while True:
        start = time.perf_counter()
        if next(answers, None) is None:
            return (
                len(taken),
                statistics.median(taken),
                statistics.quantiles(taken, n=100, method="inclusive")[98],
                max(taken),
            )
        taken.append(1000 * (time.perf_counter() - start))
        time.sleep(0.01)


def during_upload(port, updates, table, job):
    order = {"step": "run", "job": job, "file_name": "large.csv", "models": ["sort", "p-possum"]}
    if job == "validate":
        order["roles"] = {"outcome": {"column": "died", "values": {"1": "happened", "0": "did not happen"}}}
    sent = request("/spreadsheet", json.dumps(order).encode() + b"\n" + table, "application/octet-stream")
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(best_time, lambda: list(exchange(port, [sent])), 1)
        figures = waits(port, takewhile(lambda _: not upload.done(), cycle(updates)))
    rows = table.count(b"\n") - 1
    return f"{job} {len(table) / 2**20:.0f} MB, {rows:,} rows, in {upload.result()[0]:.1f} s", *figures


def main():
    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    server = context.Process(target=serve, args=(ports,))
    server.start()
    try:
        cohort, port = synthetic_cohort(400_000, seed=7), ports.get(timeout=120)
        rates = [one_patient(port, cohort, model) for model in ("sort", "sort-judgement", "p-possum")]
        print_table(("Model", "Empty route, a second", "One patient, a second", "Ratio"), rates)
        print(f"A batch of {BATCH:,} patients: {batch(port, cohort):.2f} s\n")

        updates = list(page_updates(cohort))
        table = cohort.write_csv().encode()[: Limits().upload_bytes].rpartition(b"\n")[0] + b"\n"
        rows = [("nothing", *waits(port, islice(cycle(updates), 300)))]
        rows += [during_upload(port, updates, table, job) for job in ("score", "validate")]
        print_table(("Meanwhile", "Page updates", "Median, ms", "99th centile, ms", "Longest, ms"), rows)
    finally:
        server.terminate()
        server.join()


if __name__ == "__main__":
    main()
