# A count matrix for each dataset, in any format that scIMC reads.
datasets:
  pbmc: data/pbmc.h5ad

# Method ids with commas, or a preset. Put any setting in the name, as in magic@t=2, so that both steps follow it.
methods: default

# What the imputed values are for: viewing, clustering, testing, trajectories or correlations.
purpose: clustering

# Options that both `scimc run` and `scimc impute` take, such as [--batch, lane, --seed, 1].
options: []
