/* Two ranks write one HDF5 file collectively, and one MPI-IO file through a view; each then reads an input. */
#include <fcntl.h>
#include <hdf5.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static double data[1024];

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
  hsize_t all = 2048, mine = 1024, first = rank * mine;
  hid_t file = H5Fcreate("field.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access), space = H5Screate_simple(1, &all, NULL);
  hid_t set = H5Dcreate2(file, "u", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Sselect_hyperslab(space, H5S_SELECT_SET, &first, NULL, &mine, NULL);
  H5Dwrite(set, H5T_NATIVE_DOUBLE, H5Screate_simple(1, &mine, NULL), space, transfer, data);
  H5Dclose(set);
  H5Fclose(file);

  MPI_File view;
  MPI_File_open(MPI_COMM_WORLD, "view.bin", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &view);
  MPI_File_set_view(view, rank * sizeof data, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL);
  MPI_File_write_all(view, data, 1024, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_close(&view);

  for (int epoch = 0; epoch < 50; epoch++) {
    int fd = open("in put.bin", O_RDONLY);
    for (int i = 0; i < 3; i++) read(fd, data, 4096);
    close(fd);
  }
  return MPI_Finalize();
}
