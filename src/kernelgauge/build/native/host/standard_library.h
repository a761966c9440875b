// All of C, C++ and POSIX that PyTorch's and Python's headers could bring with them. Only read for its names.
#include <bits/stdc++.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
