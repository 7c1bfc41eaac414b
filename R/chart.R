# Drawing a chart of cflstat/report/chart.py with ggplot2.

.data <- NULL # ggplot2 supplies it

draw_chart <- function(chart) {
  layers <- Filter(nrow, chart$layers)
  plot <- ggplot2::ggplot() +
    guide_lines(chart) +
    Map(chart_layer, names(layers), layers, list(chart)) +
    series_scales(chart) +
    axis_scales(chart) +
    ggplot2::labs(x = chart$x_label, y = chart$y_label) +
    chart_theme(chart)
  if (length(chart$panel_names)) {
    across <- min(chart$across, length(chart$panel_names))
    plot <- plot + ggplot2::facet_wrap("panel", ncol = across, drop = FALSE)
  }
  attr(plot, "inches") <- chart$inches
  plot
}

chart_layer <- function(shape, marks, chart) {
  marks$panel <- factor(marks$panel, chart$panel_names)
  ends <- ggplot2::aes(
    .data$x, .data$y,
    xend = .data$xend, yend = .data$yend, colour = .data$series, linewidth = 0.55 * .data$size
  )
  area <- ggplot2::aes(
    xmin = .data$x, xmax = .data$xend, ymin = .data$y, ymax = .data$yend, fill = .data$series,
    alpha = if (shape == "tile") 0.7 * pmin(pmax(.data$size, 0), 1) else 0.85
  )
  path <- ggplot2::aes(.data$x, .data$y, colour = .data$series, linetype = .data$series)
  spots <- ggplot2::aes(
    .data$x, .data$y,
    colour = .data$series, shape = .data$series, size = 2.8 * sqrt(.data$size)
  )
  words <- ggplot2::aes(.data$x, .data$y, label = .data$label, size = 3.2 * .data$size)
  head <- ggplot2::arrow(20, ggplot2::unit(0.1, "inches"), type = "closed")
  switch(shape,
    box = ,
    tile = ggplot2::geom_rect(area, marks, na.rm = TRUE),
    segment = ggplot2::geom_segment(ends, marks, na.rm = TRUE),
    arrow = ggplot2::geom_segment(ends, marks, arrow = head),
    line = ggplot2::geom_path(path, marks, na.rm = TRUE),
    point = ggplot2::geom_point(spots, marks, stroke = 0, na.rm = TRUE),
    text = ggplot2::geom_text(words, marks),
    node = ggplot2::geom_label(words, marks)
  )
}

guide_lines <- function(chart) {
  kinds <- function(at) ifelse(at == 0, "solid", "dotted")
  line <- function(draw, axis, at) {
    style <- list(at, colour = chart$grey, linewidth = 0.3, linetype = kinds(at))
    do.call(draw, `names<-`(style, c(axis, names(style)[-1])))
  }
  c(
    lapply(chart$x_guides, line, draw = ggplot2::geom_vline, axis = "xintercept"),
    lapply(chart$y_guides, line, draw = ggplot2::geom_hline, axis = "yintercept")
  )
}

# Marks of no series are named "", and take the last value of each scale.
series_scales <- function(chart) {
  series <- chart$series_names
  scale <- function(aesthetics, values, plain) {
    ggplot2::scale_discrete_manual(
      aesthetics,
      values = c(rep_len(values, length(series)), plain), limits = c(series, ""), name = NULL,
      guide = if (length(series)) "legend" else "none", na.value = plain
    )
  }
  scales <- list(
    scale(c("colour", "fill"), chart$colours, if (length(series)) chart$grey else chart$colours[1]),
    scale("shape", c(16, 15, 18, 17), 16),
    scale("linetype", c("solid", "dashed", "dotted", "dotdash"), "solid")
  )
  for (one in scales) one$breaks <- series
  c(
    scales,
    ggplot2::scale_size_identity(), ggplot2::scale_alpha_identity(),
    ggplot2::scale_linewidth_identity()
  )
}

axis_scales <- function(chart) {
  places <- function(names) seq_along(names) - 1
  short <- function(names) sub("^(.{22}).{4,}(.{23})$", "\\1...\\2", names)
  x <- chart$x_names
  y <- chart$y_names
  list(
    if (length(x)) {
      ggplot2::scale_x_continuous(breaks = places(x), labels = short(x))
    } else {
      ggplot2::scale_x_continuous(n.breaks = if (chart$across > 3) 3 else 5)
    },
    if (length(y)) {
      ggplot2::scale_y_reverse(
        breaks = places(y), labels = short(y), limits = c(length(y) - 0.4, -0.6), expand = c(0, 0)
      )
    }
  )
}

chart_theme <- function(chart) {
  crowded <- sum(nchar(chart$x_names)) > 9 * chart$inches[1] / chart$across
  base <- if (chart$axes) ggplot2::theme_minimal(10) else ggplot2::theme_void(10)
  base + ggplot2::theme(
    legend.position = "top", panel.grid.minor = ggplot2::element_blank(),
    plot.background = ggplot2::element_rect("white", NA), panel.spacing = ggplot2::unit(8, "pt"),
    axis.text.x = if (crowded) ggplot2::element_text(angle = 90, hjust = 1) else base$axis.text.x
  )
}
