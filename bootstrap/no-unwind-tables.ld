/* A panic ends the process, and no thread is ever cancelled. The start-up files refer to their own tables. */
SECTIONS { /DISCARD/ : { *(EXCLUDE_FILE(*crt*.o) .eh_frame) } } INSERT AFTER .text;
