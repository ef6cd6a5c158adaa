#ifndef PRELOAD_SHARING_H
#define PRELOAD_SHARING_H

/* Call before another process gets this one's descriptors. */
void share_descriptors(void);

#endif
