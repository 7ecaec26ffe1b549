"""The paper's solvers and tests, LightGCN and the meta-learners, built on the served model's own parts."""
