"""Everything after training: bundles, engines, the predictor, evaluation and output formats."""
