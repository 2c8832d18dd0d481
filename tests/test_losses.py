"""Each loss against a slow reference, written from its formula one sample at a time."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nlc import losses


def case(seed, size, classes):
    generator = torch.Generator().manual_seed(seed)
    logits = (3 * torch.randn(size, classes, generator=generator, dtype=torch.float64)).requires_grad_()
    matrix = torch.rand(classes, classes, generator=generator, dtype=torch.float64) + classes * torch.eye(classes)
    matrix = (matrix / matrix.sum(1, keepdim=True)).requires_grad_()
    return logits, torch.randint(classes, (size,), generator=generator), matrix


cases = given(st.builds(case, st.integers(0, 1000), st.integers(1, 9), st.integers(2, 7)))


def by_sample(formula, logits, labels):
    return sum(formula(z.exp() / z.exp().sum(), int(y)) for z, y in zip(logits, labels, strict=True)) / len(labels)


def noisy(p, matrix, y):
    return sum(p[i] * matrix[i, y] for i in range(len(p)))


def assert_same(fast, slow, *inputs):
    torch.testing.assert_close(fast, slow)
    for ours, theirs in zip(
        *(torch.autograd.grad(loss, inputs, retain_graph=True) for loss in (fast, slow)), strict=True
    ):
        torch.testing.assert_close(ours, theirs)


@cases
def test_forward(example):
    logits, labels, matrix = example
    slow = by_sample(lambda p, y: -noisy(p, matrix, y).log(), logits, labels)
    assert_same(losses.forward_loss(*example), slow, logits, matrix)


@cases
def test_backward(example):
    logits, labels, matrix = example
    slow = by_sample(lambda p, y: torch.linalg.solve(matrix, -p.log())[y], logits, labels)
    assert_same(losses.backward_loss(logits, labels, matrix.inverse()), slow, logits, matrix)


@cases
def test_backward_is_the_clean_loss_in_expectation(example):
    logits, _, matrix = example
    each = [losses.backward_loss(logits[:1], torch.tensor([y]), matrix.inverse()) for y in range(len(matrix))]
    torch.testing.assert_close(matrix @ torch.stack(each), -logits[0].log_softmax(0))


@cases
def test_importance(example):
    logits, labels, matrix = example
    slow = by_sample(lambda p, y: (p[y] / noisy(p, matrix, y)).item() * -p[y].log(), logits, labels)
    assert_same(losses.importance_loss(*example), slow, logits)


@cases
def test_importance_with_the_gradient_through_its_weight(example):
    logits, labels, matrix = example
    slow = by_sample(lambda p, y: p[y] / noisy(p, matrix, y) * -p[y].log(), logits, labels)
    assert_same(losses.importance_loss(*example, constant_weight=False), slow, logits, matrix)


@cases
def test_revision_trains_the_network_by_importance_and_the_matrix_by_likelihood(example):
    logits, labels, matrix = example
    loss = losses.revision_loss(*example)
    assert_same(loss, by_sample(lambda p, y: (p[y] / noisy(p, matrix, y)).item() * -p[y].log(), logits, labels), logits)
    likelihood = by_sample(lambda p, y: -noisy(p, matrix, y).log(), logits, labels)
    torch.testing.assert_close(torch.autograd.grad(loss, matrix), torch.autograd.grad(likelihood, matrix))
    cubed = by_sample(lambda p, y: -noisy(p**3 / (p**3).sum(), matrix, y).log(), logits, labels)
    sharpened = losses.revision_loss(*example, sharpening=3)
    torch.testing.assert_close(torch.autograd.grad(sharpened, matrix), torch.autograd.grad(cubed, matrix))


MATRIX_LOSSES = pytest.mark.parametrize("loss", [losses.forward_loss, losses.importance_loss, losses.revision_loss])


@MATRIX_LOSSES
def test_a_batch_is_the_mean_of_its_samples(loss):
    logits, labels, matrix = case(0, 8, 4)
    singles = [loss(logits[n : n + 1], labels[n : n + 1], matrix) for n in range(8)]
    assert_same(loss(logits, labels, matrix), sum(singles) / 8, logits)


@MATRIX_LOSSES
def test_exact_zeros_and_extreme_logits_stay_finite(loss):
    logits = torch.tensor([[200.0, -200.0, 0.0]] * 3, requires_grad=True)
    matrix = torch.tensor([[0.7, 0.3, 0], [0, 0.7, 0.3], [0.3, 0, 0.7]], requires_grad=True)
    value = loss(logits, torch.arange(3), matrix)
    gradients = torch.autograd.grad(value, (logits, matrix), materialize_grads=True)
    assert all(tensor.isfinite().all() for tensor in (value, *gradients))
