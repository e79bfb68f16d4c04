def test_a_request_moves_each_metric_by_what_it_did(server, cat):
    expected = [
        ("requests_total", {"head": "hcva", "style": "none", "status": "200"}, 1),
        ("requests_total", {"head": "epspa", "style": "none", "status": "415"}, 1),
        ("requests_total", {}, 2),
        ("captions_total", {"head": "hcva", "style": "none"}, 5),
        ("request_duration_seconds_count", {}, 1),
        ("stage_duration_seconds_count", {"stage": "encode"}, 1),
        ("stage_duration_seconds_count", {"stage": "generate"}, 1),
        ("batch_size_sum", {}, 1),
        ("queue_depth", {}, 0),
    ]
    before = [server.metric(name, **labels) for name, labels, _ in expected]
    server.reply(cat, n=5, head="HCVA", seed=1)
    server.post("/caption", content=b"text")
    server.get("/info")
    for (name, labels, step), was in zip(expected, before, strict=True):
        assert server.metric(name, **labels) - was == step, (name, labels)
    info = server.get("/info").json()
    assert server.metric("queue_capacity") == info["limits"]["max_queue"]
    assert server.metric("model_info", **{k: info[k] for k in ("model", "device", "version")}) == 1
    assert server.metric("process_resident_memory_bytes") > 10**8


def test_every_metric_is_ours_and_a_client_cannot_add_a_label(server, cat):
    for query in ("head=mine", "style=mine", "mine=1"):
        assert server.post(f"/caption?{query}", content=cat).status_code == 422
    server.get("/mine")
    assert "mine" not in server.get("/metrics").text
    assert all(sample.name.startswith("manycap_") for sample in server.samples())
