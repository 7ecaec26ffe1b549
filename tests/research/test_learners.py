import pytest

torch = pytest.importorskip("torch")

from stereostore.research.meta.learners import Maml, Prototypical, TaskBatch, network, query_loss, support_loss  # noqa: E402


def problem(learner):
    generator = torch.Generator().manual_seed(0)

    def noise(*shape):
        return torch.randn(shape, generator=generator, dtype=torch.float64)

    weights = {name: value + 0.2 * noise(*value.shape) for name, value in learner.start(4, generator).items()}
    known, real = torch.arange(5) < torch.tensor([[0], [2], [5]]), torch.arange(12) < torch.tensor([[12], [9], [12]])
    batch = TaskBatch(noise(3, 5, 4), known, noise(3, 12, 4), real)
    return {name: value.requires_grad_() for name, value in weights.items()}, batch, (noise(3, 12) > 0.5) * real


def gradient_errors(learner):
    """For each weight array, the slope along a random direction less the same by central differences."""
    weights, batch, gains = problem(learner)
    slopes = torch.autograd.grad(query_loss(learner, weights, batch, gains), list(weights.values()))
    generator, errors = torch.Generator().manual_seed(1), []
    for (name, value), slope in zip(weights.items(), slopes, strict=True):
        step = 1e-6 * torch.randn(value.shape, generator=generator, dtype=torch.float64)
        up, down = (query_loss(learner, weights | {name: value + sign * step}, batch, gains) for sign in (1, -1))
        errors.append(abs((slope * step).sum() - (up - down) / 2).item() / 1e-6)
    return errors


@pytest.mark.parametrize("learner", [Maml(1), Maml(3), Prototypical()], ids=str)
def test_the_meta_gradient_matches_finite_differences(learner):
    assert max(gradient_errors(learner)) < 1e-5


def test_first_order_adapts_alike_but_drops_the_second_derivatives():
    weights, batch, _ = problem(Maml())
    assert torch.equal(Maml(2, first_order=True).scores(weights, batch), Maml(2).scores(weights, batch))
    assert max(gradient_errors(Maml(2, first_order=True))) > 1e-3


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_the_batched_inner_loop_matches_a_plain_loop(steps):
    weights, batch, _ = problem(Maml())
    for scores, support, known, query, real in zip(Maml(steps).scores(weights, batch), *batch, strict=True):
        fast = {name: value for name, value in weights.items() if not name.startswith("rate_")}
        for _ in range(steps):
            loss = support_loss(fast, TaskBatch(support[known], known[known], query, real))
            slopes = dict(zip(fast, torch.autograd.grad(loss, list(fast.values())), strict=True))
            fast = {name: value - weights[f"rate_{name}"] * slopes[name] for name, value in fast.items()}
        torch.testing.assert_close(scores, network(fast, query)[:, 0])


@pytest.mark.parametrize(("learner", "fixed"), [(Maml(), Maml(0)), (Prototypical(), Prototypical(adapts=False))])
def test_a_learner_adapts_only_to_users_who_have_a_support(learner, fixed):
    weights, batch, _ = problem(learner)
    moved = (learner.scores(weights, batch) - fixed.scores(weights, batch)).abs().amax(1)
    assert (moved > 1e-9).tolist() == [False, True, True]
