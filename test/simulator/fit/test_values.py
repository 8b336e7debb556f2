"""What a script reads in a dry run."""

import pytest


def test_what_is_small_and_has_known_inputs_is_computed(fit):
    result = fit("""
        lengths = torch.tensor([3, 2048, 7]).cuda()
        mask = torch.arange(2048, device="cuda") < lengths[:, None]
        assert mask.sum(1).tolist() == [3, 2048, 7]
        assert (mask.cumsum(1) - 1)[:, -1].tolist() == [2, 2047, 6]
        assert torch.ones(2048, 2048, dtype=torch.bool, device="cuda").tril().sum() == 1024 * 2049
        large = torch.randn(3, 2048, 4096, device="cuda")
        assert large[mask].shape == (2058, 4096)
        counter = torch.zeros((), device="cuda")
        for _ in range(3):
            counter += 1
        assert counter.item() == 3
    """)
    assert result.report["guesses"] == []


def test_an_unknown_value_is_harmless_and_an_unknown_size_is_its_bound(fit):
    result = fit("""
        large = torch.randn(4096, 4096, device="cuda")
        assert 0 < large.square().mean().item() < 1
        assert large[large > 0].shape == (4096 * 4096,)
        assert large.isfinite().all() and not large.isnan().any()
        assert large.std(1).div(large.var(1) - 0.5).isfinite().all()
        assert large.cpu().isfinite().all() and large[7, :3].isfinite().all()
        assert 0 <= large.argmax(1).max() < 4096
    """)
    guesses = {(each["line"].rpartition(":")[2], each["kind"]) for each in result.report["guesses"]}
    assert {("5", "read"), ("6", "shape"), ("7", "read")} <= guesses
    assert "script.py:6: aten::index.Tensor took the largest size" in result.out


def test_a_scaled_and_clipped_step_is_taken(fit):
    result = fit("""
        model = nn.Sequential(nn.Linear(4096, 4096), nn.LayerNorm(4096), nn.Linear(4096, 9)).cuda()
        optimizer, scaler = torch.optim.Adam(model.parameters()), torch.amp.GradScaler()
        for _ in range(3):
            with torch.autocast("cuda"):
                logits = model(torch.randn(64, 4096).cuda())
                loss = F.cross_entropy(logits, torch.randint(9, (64,)).cuda())
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() == 2**16
    """)
    assert result.report["steps"] == 3


def test_large_tensors_cost_the_host_nothing(fit):
    fit(
        """
        import resource
        x = torch.randn(2**16, 2**16, device="cuda", requires_grad=True)
        F.dropout(x @ x.T).softmax(-1).to(torch.bfloat16).sum().backward()
        x.grad.untyped_storage().clone()
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2**20
        """,
        gpu="b200",
    )


def test_a_scan_may_be_of_any_length(fit):
    code = """
        line = torch.ones(2**31 + 1, dtype=torch.half, device="cuda")
        sums = line.cumsum(0, dtype=torch.float)
        assert (sums.shape, sums.dtype) == (line.shape, torch.float)
        assert torch.cumprod(line, 0, out=line.new_empty(0)).shape == line.shape
    """
    assert "fits" in fit(code).verdict


def test_a_model_that_is_built_on_the_host_is_pointed_out(fit):
    result = fit("nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(7))).cuda()")
    assert "script.py:4 builds a model on the host first" in result.errors
    assert "on the host first" in result.report["notes"][0]


def test_guesses_pass_for_any_matrix_and_any_parameter(fit):
    fit("""
        from torch import distributions as D
        for size in (8, 64, 1024):
            features = torch.randn(2**15, size, device="cuda")
            gram = features.T @ features
            for solve in (torch.linalg.cholesky, torch.linalg.inv, torch.linalg.pinv):
                assert solve(gram).shape == gram.shape
            assert torch.linalg.cholesky_ex(gram).info == 0
            torch.linalg.solve(gram, gram).logdet()
            D.MultivariateNormal(gram[0], gram).rsample()
            for choice in (D.Categorical(logits=gram), D.Categorical(gram.softmax(-1))):
                choice.log_prob(choice.sample()).sum().item()
            torch.normal(gram, gram - 1)
    """)


@pytest.mark.parametrize(
    "call",
    ["torch.linalg.cholesky(-torch.eye(3, device=0))", "torch.distributions.Normal(0, -one)"],
)
def test_real_values_that_are_wrong_still_fail(fit, call):
    assert "Error" in fit(f"one = torch.ones(1, device=0); {call}", status=2).verdict


def test_sparse_tensors_stay_sparse(fit):
    result = fit("""
        import resource
        nodes, edges = 10**6, 2 * 10**7
        graph = torch.sparse_coo_tensor(
            torch.randint(nodes, (2, edges), device="cuda"), torch.ones(edges, device="cuda"),
            (nodes, nodes),
        )
        features = torch.randn(nodes, 256, device="cuda", requires_grad=True)
        for each in (graph.coalesce(), graph.to_sparse_csr(), graph.to_sparse_csr().to_sparse()):
            assert each.layout != torch.strided and each._nnz() == edges
            assert (each @ features.detach()).shape == features.shape
        assert (graph + graph)._nnz() == 2 * edges
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2**20
        torch.sparse.mm(graph, features).sum().backward()

        table = nn.Embedding(nodes, 256, sparse=True, device="cuda")
        table(torch.randint(nodes, (4096,), device="cuda")).sum().backward()
        torch.optim.SparseAdam(table.parameters()).step()
        small = torch.tensor([[0.0, 2], [0, 0]], device="cuda").to_sparse()
        assert small._nnz() == 1 and (small @ small.t().to_dense())[0, 0] == 4
    """)
    assert result.report["peak_allocated"] < 12 * 2**30


def test_weights_cost_the_host_nothing_when_converted_or_offloaded(fit):
    fit("""
        import copy, resource, safetensors.torch
        with torch.device("cuda"):
            model = nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(128)))  # 2 GiB.
        copy.deepcopy(model.cpu()).double().cuda()
        safetensors.torch.save_file(model.bfloat16().state_dict(), "model.safetensors")
        loaded = safetensors.torch.load_file("model.safetensors")
        converted = [(each.float(), each.to("cuda", torch.float16)) for each in loaded.values()]
        experts = torch.stack([each for each in loaded.values() if each.dim() == 2])
        assert torch.cat([experts, experts], dim=1).shape == (128, 4096, 2048)
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2**20

        data = torch.zeros(2**20)
        data[-1] = 3
        assert data.double().sum() == 3 and torch.ones(2**20).copy_(data * 0).sum() == 0
        assert torch.stack([data * 0, data]).sum() == 3
    """)
