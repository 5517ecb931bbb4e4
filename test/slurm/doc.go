// Package slurm tests accelgate setup slurm, and its prolog and epilog, under a real slurmd.
package slurm
