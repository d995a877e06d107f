from mpi4py import MPI  # type: ignore[import-not-found]

world = MPI.COMM_WORLD
total = world.allreduce(world.rank)
if world.rank == 0:
    print(f"sum {total} on {MPI.Get_library_version()}")
