/* Under another name, the host's linker leaves the frames as they are. See musl-frames.c. */
SECTIONS {
  .nswatch_frames 0 : { core_frames = .; *(.eh_frame) core_frames_end = .; }
}
