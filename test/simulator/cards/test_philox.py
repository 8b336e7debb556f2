"""A card's random numbers. The published values are from PyTorch's bug reports, as cited."""

import pytest


@pytest.mark.parametrize(
    ("card", "end"), [("a100", [0.1549, -0.6797, -0.1656]), ("h100", [-0.6970, -0.7780, 0.3267])]
)
def test_published_values_come_out(on_card, card, end):
    code = f"""
        def check(found, published):
            assert_close(found.cpu(), torch.tensor(published), atol=6e-5, rtol=0)

        torch.manual_seed(0)  # pytorch/pytorch#47347
        check(torch.rand(5, device=D), [0.3990, 0.5167, 0.0249, 0.9401, 0.9459])
        generator = torch.Generator(D).manual_seed(1)  # pytorch/pytorch#143086
        noise = torch.randn(49 * 12 * 112 * 144, device=D, generator=generator)
        check(noise[:3], [-0.2963, 2.6764, -0.1408])
        check(noise[-3:], {end})
        torch.manual_seed(43)  # pytorch/pytorch#62467
        check(torch.empty(1, 3, 128, 128, device=D).normal_()[0, :, 0, 0], [1.9983, 0.8704, 2.1127])
    """
    on_card(card, code)


def test_the_state_is_a_seed_and_an_offset(on_card):
    code = """
        import copy, pickle, struct

        generator = torch.Generator(D).manual_seed(7)
        draw = lambda n, source=generator: torch.rand(n, device=D, generator=source)
        for size, offset in [(0, 0), (1, 4), (4 * 40 * 1024, 8), (4 * 40 * 1024 + 1, 16)]:
            draw(size)
            assert generator.get_offset() == offset
        assert bytes(generator.get_state().tolist()) == struct.pack("<QQ", 7, 16)

        loaded = torch.Generator(D)
        loaded.set_state(torch.tensor(list(struct.pack("<QQ", 7, 16)), dtype=torch.uint8))
        with pytest.raises(RuntimeError, match="saved without OPENREG_GPU"):
            loaded.set_state(torch.get_rng_state())
        with pytest.raises(RuntimeError, match="multiple of 4"):
            loaded.set_offset(3)
        twins = [loaded, generator.clone_state()]
        expected = draw(9)
        assert all(torch.equal(draw(9, twin), expected) for twin in twins)
    """
    on_card("t4", code)


def test_without_a_card_a_gpus_state_is_refused_with_advice(on_card):
    code = """
        with pytest.raises(RuntimeError, match="needs a card"):
            torch.Generator(D).set_state(torch.zeros(16, dtype=torch.uint8))
    """
    on_card("", code)


def test_every_form_of_an_operator_draws_the_same_words(on_card):
    code = """
        def seeded(draw):
            torch.manual_seed(3)
            return draw().cpu()

        new = lambda *shape: torch.empty(*shape, device=D)
        uniform, normal = seeded(new(60).uniform_), seeded(new(60).normal_)
        zeros, ones = torch.zeros(60, device=D), torch.ones(60, device=D)
        for draw, expected in [
            (lambda: torch.rand_like(ones), uniform),
            (lambda: torch.rand(60, device=D, dtype=torch.half), uniform.half()),
            (lambda: new(60).uniform_(2, 6), uniform * 4 + 2),
            (lambda: new(6, 10).t().uniform_(), uniform.view(6, 10).t()),
            (lambda: new(6, 20)[:, ::2].uniform_(), uniform.view(6, 10)),
            (lambda: torch.bernoulli(ones, 0.3), (uniform < 0.3).float()),
            (lambda: torch.randn_like(ones), normal),
            (lambda: torch.normal(0, 1, (60,), device=D), normal),
            (lambda: torch.normal(zeros, 2), normal * 2),
            (lambda: torch.normal(1, ones, out=new(0)), normal + 1),
            (lambda: torch.normal(ones, ones), normal + 1),
            (lambda: new(60).log_normal_(0, 1), normal.exp()),
            (lambda: torch.nn.Dropout(0.25)(ones[:59]), (uniform[:59] < 0.75) / 0.75),
            (
                lambda: torch.view_as_real(torch.randn(30, device=D, dtype=torch.cfloat)).flatten(),
                normal / 2**0.5,
            ),
        ]:
            assert_close(seeded(draw), expected)

        # These two give a thread four neighbours, so every fourth element is its first word.
        assert torch.equal(seeded(lambda: torch.bernoulli(ones / 2))[::4] > 0, uniform[:15] <= 0.5)
        assert torch.equal(seeded(lambda: torch.nn.Dropout()(ones))[::4] > 0, uniform[:15] < 0.5)
    """
    on_card("a100", code)


def test_each_distribution_has_its_moments_and_repeats_with_its_seed(on_card):
    code = """
        N = 200_000
        new = lambda dtype=torch.float: torch.empty(N, device=D, dtype=dtype)
        full = lambda value, dtype=torch.float: new(dtype).fill_(value)
        weights = torch.tensor([0.0, 1, 0, 3, 0], device=D)
        dropout = torch.nn.functional.dropout
        for index, (draw, mean, variance) in enumerate([
            (lambda: new(torch.double).uniform_(), 1 / 2, 1 / 12),
            (lambda: new(torch.double).normal_(1, 2), 1, 4),
            (lambda: new(torch.bfloat16).normal_(), 0, 1),
            (lambda: new().exponential_(2), 1 / 2, 1 / 4),
            (lambda: new(torch.double).exponential_(), 1, 1),
            (lambda: new().geometric_(0.5), 2, 2),
            (lambda: new().cauchy_().abs() < 1, 1 / 2, 1 / 4),
            (lambda: torch.randint(-2, 3, (N,), device=D), 0, 2),
            (lambda: torch.randint(2**40, (N,), device=D) / 2**40, 1 / 2, 1 / 12),
            (lambda: new(torch.uint8).random_() / 255, 1 / 2, 1 / 12),
            (lambda: new(torch.long).random_(-(2**63), None) / 2**63, 0, 1 / 3),
            (lambda: torch.bernoulli(full(0.25)), 1 / 4, 3 / 16),
            (lambda: dropout(full(1, torch.half), 0.5), 1, 1),
            (lambda: dropout(full(1, torch.double), 0.5), 1, 1),
            (lambda: torch.multinomial(weights, N, True), 5 / 2, 3 / 4),
            (lambda: torch.multinomial(weights.expand(N, 5), 1), 5 / 2, 3 / 4),
            (lambda: torch.poisson(full(3)), 3, 3),
        ]):
            torch.manual_seed(index)
            first, second = draw().double(), draw().double()
            assert first.mean().item() == pytest.approx(mean, abs=0.02), index
            assert first.var().item() == pytest.approx(variance, rel=0.03), index
            torch.manual_seed(index)
            assert torch.equal(draw().double(), first) and not torch.equal(first, second), index

        for n in (0, 1, 2, 300, 70_000):
            order = torch.randperm(n, device=D).cpu()
            assert torch.equal(order.sort().values, torch.arange(n))
        orders = [tuple(torch.randperm(3, device=D).tolist()) for _ in range(1200)]
        assert all(150 < orders.count(order) < 250 for order in set(orders))
        assert sorted(torch.multinomial(weights, 2).tolist()) == [1, 3]
    """
    on_card("t4", code)


def test_dropouts_gradient_uses_its_mask(on_card):
    code = """
        x = torch.randn(8, 6, 4, device=D).transpose(0, 2)[::2].requires_grad_()
        y = torch.nn.functional.dropout(x, 0.2)
        y.sum().backward()
        assert_close(x.grad, (y != 0) / 0.8)
        assert_close(y, x * x.grad)
    """
    on_card("a100", code)


@pytest.mark.needs("graph")
def test_a_replay_draws_what_eager_code_would(on_card):
    code = """
        x = torch.ones(64, device=D)
        step = lambda: torch.nn.functional.dropout(x + torch.rand_like(x))
        torch.manual_seed(0)
        expected = [step(), step()]
        graph = torch.openreg.Graph()
        with torch.openreg.graph(graph):
            y = step()
        torch.manual_seed(0)
        for each in expected:
            graph.replay()
            assert torch.equal(y, each)
    """
    on_card("a100", code)


@pytest.mark.needs("daemon")
def test_the_daemon_leaves_the_numbers_alone(on_card):
    code = """
        torch.manual_seed(0)
        print(torch.randn(3, device=D).tolist(), torch.poisson(torch.ones(9, device=D)).tolist())
    """
    assert (
        on_card("l4", code, env={"OPENREG_EXECUTOR": "daemon"}).stdout == on_card("l4", code).stdout
    )
