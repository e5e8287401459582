"""xmhash timed beside its peers. The slow peers and the generated data serve nothing else."""
