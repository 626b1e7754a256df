"""Ablation experiments that explain a lane's failure."""
